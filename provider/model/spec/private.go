package spec

import "github.com/faas-caravan/faas-caravan/orchestrators"

// PrivateKey is the annotation that makes a function's callers need a token.
const PrivateKey = "com.openfaas.private"

func readPrivate(s *settings) (private bool) {
	read(s, &private, ParseBool, PrivateKey)
	return private
}

// checkJWTAuth refuses the variable with which the watchdog asks OpenFaaS Pro for its keys, and exits without them.
func checkJWTAuth(env map[string]string) error {
	if on, _ := ParseBool(env["jwt_auth"]); on {
		return orchestrators.Invalid("envVars.jwt_auth would stop the watchdog from starting: remove it, and set the annotation %s: true", PrivateKey)
	}
	return nil
}
