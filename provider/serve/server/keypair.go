package server

import (
	"crypto/tls"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
)

const reloadInterval = time.Second

// keyPair is a certificate and its key, read again from their files when a handshake finds them old.
type keyPair struct {
	certFile, keyFile string
	logger            hclog.Logger
	loaded            atomic.Pointer[tls.Certificate]

	reading sync.Mutex
	readAt  time.Time
	failing bool
}

func loadKeyPair(certFile, keyFile string, logger hclog.Logger) (*keyPair, error) {
	k := &keyPair{certFile: certFile, keyFile: keyFile, logger: logger}
	return k, k.read()
}

func (k *keyPair) read() error {
	k.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(k.certFile, k.keyFile)
	if err == nil {
		k.loaded.Store(&pair)
	}
	return err
}

// current keeps the last good pair, since the two files are not replaced at the same moment.
func (k *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if k.reading.TryLock() {
		defer k.reading.Unlock()
		if time.Since(k.readAt) >= reloadInterval {
			err := k.read()
			if err != nil && !k.failing {
				k.logger.Warn("cannot read tls_cert_file and tls_key_file again; the last certificate stays in use", "error", err)
			}
			k.failing = err != nil
		}
	}
	return k.loaded.Load(), nil
}
