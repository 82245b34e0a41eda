package main

import (
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
)

// loginSettings and logSettings are the same for every process.
type loginSettings struct {
	BasicAuth       toggle `env:"basic_auth" group:"Serving" default:"true" help:"Require a login for all of /system/, and a credential for the queue."`
	SecretMountPath string `env:"secret_mount_path" group:"Serving" default:"/run/secrets" help:"The directory with the files basic-auth-user and basic-auth-password."`
}

func (s *loginSettings) credentials() (*auth.BasicAuthCredentials, error) {
	if !s.BasicAuth {
		return nil, nil
	}
	credentials, err := (&auth.ReadBasicAuthFromDisk{SecretMountPath: s.SecretMountPath}).Read()
	if err != nil || credentials.User == "" || credentials.Password == "" {
		return nil, fmt.Errorf("there is no login in %s: put one in the files basic-auth-user and basic-auth-password there, "+
			"point secret_mount_path at them, or set basic_auth=false", s.SecretMountPath)
	}
	return credentials, nil
}

type logSettings struct {
	LogLevel  logLevel  `env:"log_level" group:"Logging" default:"info" help:"trace, debug, info, warn or error."`
	LogFormat logFormat `env:"log_format" group:"Logging" default:"text" help:"text or json."`
}

func (s *logSettings) logger() hclog.Logger {
	return hclog.New(&hclog.LoggerOptions{Level: hclog.LevelFromString(string(s.LogLevel)), JSONFormat: s.LogFormat == "json"})
}
