// Package remote holds the commands that talk to a running installation, through its gateway.
package remote

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const defaultGateway = "http://127.0.0.1:8080"

// Connection is the flags that every command shares. They are faas-cli's.
type Connection struct {
	Gateway     string `short:"g" placeholder:"URL" help:"The gateway, or a standalone provider. Default: the stack file's, else $$OPENFAAS_URL, else http://127.0.0.1:8080."`
	Namespace   string `short:"n" placeholder:"NAME" help:"The namespace. Default: the function's in the stack file, else openfaas-fn."`
	Stack       string `name:"yaml" short:"f" placeholder:"FILE" help:"The stack file. Default: stack.yaml or stack.yml, if there is one."`
	Token       string `short:"k" placeholder:"TOKEN" help:"A token, in place of the login that faas-cli saved."`
	TLSNoVerify bool   `name:"tls-no-verify" help:"Accept any certificate from the gateway."`
}

// stackFile is the part of an OpenFaaS stack file that says where a function is.
type stackFile struct {
	Provider  struct{ Gateway string }
	Functions map[string]struct{ Namespace string }
}

// connect finds the gateway, its login and the function. With no name, the ID has only a namespace.
func (c Connection) connect(name string) (*client, spec.ID, error) {
	stack, err := readStack(c.Stack)
	if err != nil {
		return nil, spec.ID{}, err
	}
	var id spec.ID
	if name == "" {
		id.Namespace, err = spec.ParseNamespace(c.Namespace)
	} else {
		id, err = spec.ParseQualifiedID(name, cmp.Or(c.Namespace, expand(stack.Functions[name].Namespace)))
	}
	if err != nil {
		return nil, id, err
	}

	inStack := expand(stack.Provider.Gateway)
	if inStack == defaultGateway {
		inStack = "" // `faas-cli new` writes it, so it is not a choice.
	}
	gateway, err := parseGateway(cmp.Or(c.Gateway, inStack, os.Getenv("OPENFAAS_URL"), defaultGateway))
	if err != nil {
		return nil, id, err
	}
	authorization, err := findLogin(gateway.String())
	if err != nil {
		return nil, id, err
	}
	if c.Token != "" {
		authorization = "Bearer " + strings.TrimSpace(c.Token)
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{InsecureSkipVerify: c.TLSNoVerify}}
	return &client{gateway: gateway, authorization: authorization, http: &http.Client{
		Transport: transport,
		// Following a redirect would turn a PUT into a GET.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, id, nil
}

// functionsInStack lists the functions of the stack file, by name.
func (c Connection) functionsInStack() ([]spec.ID, error) {
	stack, err := readStack(c.Stack)
	if err != nil {
		return nil, err
	}
	var ids []spec.ID
	for _, name := range slices.Sorted(maps.Keys(stack.Functions)) {
		id, err := spec.ParseQualifiedID(expand(name), cmp.Or(c.Namespace, expand(stack.Functions[name].Namespace)))
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func readStack(path string) (stack stackFile, err error) {
	if path != "" {
		return stack, readYAML(path, &stack)
	}
	for _, path := range []string{"stack.yaml", "stack.yml"} {
		if err := readYAML(path, &stack); !errors.Is(err, fs.ErrNotExist) {
			return stack, err
		}
	}
	return stack, nil
}

func readYAML[T any](path string, into *T) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := yaml.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// expand fills in ${NAME} and ${NAME:-default}, as faas-cli does in a stack file.
func expand(text string) string {
	return os.Expand(text, func(reference string) string {
		name, fallback, _ := strings.Cut(strings.Replace(reference, ":=", ":-", 1), ":-")
		return cmp.Or(os.Getenv(name), fallback)
	})
}

func parseGateway(text string) (*url.URL, error) {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	gateway, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || gateway.Host == "" || (gateway.Scheme != "http" && gateway.Scheme != "https") {
		return nil, errors.New("the gateway's address is not valid: write it like " + defaultGateway)
	}
	return gateway, nil
}

// findLogin returns the Authorization header that `faas-cli login` saved for a gateway, if any.
func findLogin(gateway string) (string, error) {
	var config struct {
		Auths []struct{ Gateway, Auth, Token string }
	}
	if err := readYAML(filepath.Join(configDir(), "config.yml"), &config); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	for _, login := range config.Auths {
		switch {
		case !strings.EqualFold(strings.TrimRight(login.Gateway, "/"), gateway):
		case login.Auth == "basic":
			return "Basic " + login.Token, nil
		default:
			return "Bearer " + login.Token, nil
		}
	}
	return "", nil
}

func configDir() string {
	dir := "~/.openfaas"
	if ci := os.Getenv("CI"); ci == "true" || ci == "1" {
		dir = ".openfaas"
	}
	dir = cmp.Or(os.Getenv("OPENFAAS_CONFIG"), dir)
	if inHome, ok := strings.CutPrefix(dir, "~/"); ok {
		return filepath.Join(os.Getenv("HOME"), inHome)
	}
	return dir
}
