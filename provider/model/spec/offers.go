package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"path"
	"reflect"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const namePattern = `[A-Za-z0-9][\w.-]{0,254}`

var (
	parseProfileName = matching(namePattern, "a profile's name: use letters, digits, dots, dashes and underscores")
	parseNetwork     = matching(namePattern, "a network's name")
	parseService     = matching(`([\w-]{1,128}/)?[A-Za-z0-9][A-Za-z0-9-]{0,62}`, "a service's name: write it like redis, or like shop/redis for one in the Nomad namespace shop")
	parseSource      = matching(namePattern+`(\[\d+\])?`, "a volume's name: a path on a node cannot be mounted, but a volume can be made for it")
	parseDriver      = matching(`[\w.:/@-]+`, "a volume driver's name")
	parseHostName    = matching(namePattern, "a host name")
	parseRuntime     = matching(namePattern, "a runtime's name")
	parseUser        = matching(`\w[\w.-]*(:\w[\w.-]*)?`, "a user: write it like app, 1000 or 1000:1000")
	parseDNSOption   = matching(`[\w-]+(:\d+)?`, "an option of resolv.conf: write it like ndots:2")
	parseLabelKey    = matching(`(\$\{[\w./-]+\})|[\w./-]+`, "a node label's key: write it like zone")
)

// ParseOffers reads a profiles file. An error names the line of the mistake.
func ParseOffers(text []byte) (Offers, error) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for _, node := range []*yaml.Node{&document, &second} {
		if err := decoder.Decode(node); err != nil && !errors.Is(err, io.EOF) {
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		}
	}
	if len(second.Content) > 0 && !isEmpty(second.Content[0]) {
		return nil, at(&second, errors.New("a second document starts here: put all profiles under one key profiles"))
	}
	file := offersFile{offers: Offers{}, volumes: map[string]placedVolume{}}
	if len(document.Content) == 0 {
		return file.offers, nil
	}
	return file.offers, fields(map[string]reader{"profiles": entries(fold, file.readOffer)}).read(document.Content[0])
}

type offersFile struct {
	offers Offers
	// volumes holds the first mention of each.
	volumes map[string]placedVolume
}

type placedVolume struct {
	orchestrators.Volume
	line int
}

func (f *offersFile) readOffer(key string, node *yaml.Node) error {
	name, err := parseProfileName(fold(key))
	if err != nil {
		return err
	}
	var given Offer
	g := &given.Grants
	servers := listInto(&g.DNS.Servers, parseAddress)
	err = fields(map[string]reader{
		"namespaces": listInto(&given.Namespaces, parseOfferedNamespace),
		"networks":   listInto(&g.Networks, parseNetwork),
		"services":   listInto(&given.Services, parseService),
		"volumes":    list(func(node *yaml.Node) error { return f.readVolume(node, g) }),
		"runtime":    into(&g.Runtime, parseRuntime),
		"user":       into(&g.User, parseUser),
		"dns": keysOr(fields(map[string]reader{
			"servers": servers, "search": listInto(&g.DNS.Search, parseHostName), "options": listInto(&g.DNS.Options, parseDNSOption),
		}), servers),
		"hosts":       list(keysOr(hostEntries(&g.Hosts), listInto(&g.Hosts, parseHost))),
		"shmSize":     into(&g.ShmBytes, ParseMemory),
		"constraints": listInto(&given.Constraints, parseOfferedConstraint),
		"spread":      listInto(&g.Spread, parseSpread),
	}).read(node)
	if err != nil {
		return err
	}
	if len(given.Namespaces) == 0 {
		return fmt.Errorf(`profile %s has no namespaces: list those whose functions may use it, as in [%s], or give ["*"] for all`, name, DefaultNamespace)
	}
	offer := Offer{Profile: Profile{Names: []string{name}}, Namespaces: given.Namespaces}
	if err := offer.add(given.Profile); err != nil {
		return fmt.Errorf("profile %s: %w", name, err)
	}
	f.offers[name] = offer
	return nil
}

func (f *offersFile) readVolume(node *yaml.Node, grants *orchestrators.Grants) error {
	var v orchestrators.Volume
	options := map[string]string{}
	err := keysOr(fields(map[string]reader{
		"source":   into(&v.Source, parseSource),
		"target":   into(&v.Target, parseMountTarget),
		"readOnly": into(&v.ReadOnly, ParseBool),
		"shared":   into(&v.Shared, ParseBool),
		"node":     into(&v.Node, parseHostName),
		"type":     into(&v.Type, oneOf(orchestrators.HostVolume, orchestrators.CSIVolume)),
		"driver":   into(&v.Driver, parseDriver),
		"options": entries(strings.TrimSpace, func(key string, value *yaml.Node) error {
			return scalar(func(text string) error {
				options[key] = text
				return nil
			}).read(value)
		}),
	}), func(*yaml.Node) error { return nil })(node)
	if err != nil {
		return err
	}
	if v.Source == "" || v.Target == "" {
		return errors.New("a volume needs a source and a target: write it like {source: uploads, target: /data}")
	}
	if len(options) > 0 {
		v.Options = options
	}
	grants.Volumes = append(grants.Volumes, v)

	// What the volume is, as opposed to how it is mounted, must be the same everywhere.
	v.Target, v.ReadOnly = "", false
	first, mentioned := f.volumes[v.Source]
	if !mentioned {
		f.volumes[v.Source] = placedVolume{v, node.Line}
	} else if !reflect.DeepEqual(first.Volume, v) {
		return fmt.Errorf("the volume %s is described otherwise on line %d: give it the same shared, node, type, driver and options", v.Source, first.line)
	}
	return nil
}

func parseMountTarget(text string) (string, error) {
	target := path.Clean(strings.TrimSpace(text))
	switch {
	// Nomad hands a mount to Docker with colons between its parts.
	case !path.IsAbs(target) || target == "/" || strings.ContainsFunc(target, func(r rune) bool { return r == ':' || unicode.IsControl(r) }):
		return "", fmt.Errorf("%.80q is not a directory in the container: write it like /data, without a colon", text)
	case strings.HasPrefix(target+"/", orchestrators.SecretDir+"/"):
		return "", fmt.Errorf("%s holds the function's secrets: choose another target", orchestrators.SecretDir)
	}
	return target, nil
}

func parseOfferedNamespace(text string) (string, error) {
	if fold(text) == everyNamespace {
		return everyNamespace, nil
	}
	return ParseName("namespace", text)
}

func parseOfferedConstraint(text string) (orchestrators.Constraint, error) {
	constraint, err := parseConstraint(strings.TrimSpace(text))
	if err != nil {
		return constraint, fmt.Errorf("%.120q: %w", text, err)
	}
	return constraint, nil
}

func parseSpread(text string) (spread orchestrators.Spread, err error) {
	if text, err = parseLabelKey(text); err == nil {
		spread.Field, spread.Key, err = parseNodeField(strings.Trim(text, "${}"))
	}
	return spread, err
}

func parseAddress(text string) (string, error) {
	address, err := netip.ParseAddr(strings.Trim(text, " []"))
	if err != nil || address.Zone() != "" {
		return "", fmt.Errorf("%.80q is not an IP address: write it like 10.0.0.5, with no port", text)
	}
	return address.String(), nil
}

// parseHost reads NAME:ADDRESS or NAME=ADDRESS, as Compose and Nomad write it.
func parseHost(text string) (orchestrators.Host, error) {
	i := strings.IndexAny(text, ":=")
	if i < 0 {
		return orchestrators.Host{}, fmt.Errorf("%.80q is not a name and its address: write it like db.internal: 10.0.0.5", text)
	}
	name, nameErr := parseHostName(fold(text[:i]))
	address, addressErr := parseAddress(text[i+1:])
	return orchestrators.Host{Name: name, Address: address}, cmp.Or(nameErr, addressErr)
}

func hostEntries(hosts *[]orchestrators.Host) reader {
	return entries(fold, func(name string, address *yaml.Node) error {
		return listInto(hosts, func(text string) (orchestrators.Host, error) { return parseHost(name + "=" + text) }).read(address)
	})
}
