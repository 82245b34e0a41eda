//go:build bench

package bench

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// nginxConfig gives nginx the provider's job: the same headers, balancing, streaming, buffers and cipher.
var nginxConfig = template.Must(template.New("").Parse(`
{{define "headers"}}
	proxy_set_header Connection ""; proxy_set_header Host $http_host;
	proxy_set_header X-Forwarded-For $remote_addr; proxy_set_header X-Forwarded-Host $http_host;
	proxy_set_header X-Call-Id $call_id; proxy_set_header X-Start-Time $msec;
{{end}}
daemon off; pid /tmp/pid; worker_processes auto; events { worker_connections 8192; }
http {
	access_log off; keepalive_requests 1000000; client_max_body_size 0;
	client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
	proxy_http_version 1.1; proxy_request_buffering off; proxy_buffering off;
	client_body_buffer_size 64k; proxy_buffer_size 64k; proxy_buffers 4 64k;
	ssl_certificate /tls.pem; ssl_certificate_key /tls.pem; ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
	map $http_x_call_id $call_id { "" $request_id; default $http_x_call_id; }
	add_header X-Call-Id $call_id; add_header X-Start-Time $msec;
	{{template "headers"}}
	{{if .Token}} proxy_set_header Authorization ""; proxy_set_header X-Caravan-Caller bench; {{end}}

	{{range $name, $addresses := .Targets}}
	upstream {{$name}} { least_conn; {{range $addresses}} server {{.}}; {{end}} keepalive 1024; keepalive_requests 1000000; }
	{{end}}
	server {
		listen {{.Plain}} backlog=4096 reuseport; listen {{.Secure}} ssl backlog=4096 reuseport;
		{{if .Token}} if ($http_authorization != "Bearer {{.Token}}") { return 401; } {{end}}
		{{range $name, $_ := .Targets}} location /function/{{$name}}/ { proxy_pass http://{{$name}}/; } {{end}}
	}
	server {
		listen {{.Public}} backlog=4096 reuseport; server_name {{.Domain}};
		{{template "headers"}} proxy_set_header X-Forwarded-Proto $scheme;
		{{range $name, $_ := .Targets}} location / { proxy_pass http://{{$name}}; } {{break}} {{end}}
	}
}`))

// nginx serves /function/ at plain and secure, and its first function's domain at public.
type nginx struct {
	*harness.Process
	plain, secure, public string
}

// startNginx makes the functions private if there is a token.
func startNginx(b *testing.B, targets replicas, token string) nginx {
	settings := struct {
		Targets                              replicas
		Token, Domain, Plain, Secure, Public string
	}{targets, token, domain, cluster.FreePort(), cluster.FreePort(), cluster.FreePort()}
	var config strings.Builder
	must.OK(b, nginxConfig.Execute(&config, settings))

	process := cluster.NewProgram(b, "/usr/sbin/nginx", "-e", "stderr", "-c", "/nginx.conf")
	copyProgram(b, process, "/usr/sbin/nginx")
	process.WriteFile(b, "/nginx.conf", config.String())
	process.WriteFile(b, "/tls.pem", certificateAndKey(b))
	process.Launch(b)
	host := "://" + process.Address(b) + ":"
	return nginx{process, "http" + host + settings.Plain, "https" + host + settings.Secure, "http" + host + settings.Public}
}

func certificateAndKey(b *testing.B) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(b, err)
	self := &x509.Certificate{DNSNames: []string{domain}, NotAfter: time.Now().Add(24 * time.Hour)}
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: must.Value(x509.CreateCertificate(rand.Reader, self, self, key.Public(), key))}
	private := &pem.Block{Type: "PRIVATE KEY", Bytes: must.Value(x509.MarshalPKCS8PrivateKey(key))}
	return string(pem.EncodeToMemory(certificate)) + string(pem.EncodeToMemory(private))
}
