package spec

import (
	"fmt"
	"testing"
)

func TestConstraints(t *testing.T) {
	parse := func(text string) (string, error) {
		parsed, err := parseConstraints([]string{" ", text})
		if err != nil {
			return "", err
		}
		c := parsed[0]
		return fmt.Sprintf("%s|%s|%s|%s", c.Field, c.Key, c.Operator, c.Value), nil
	}
	checkParser(t, parse, map[string]string{
		"disk=ssd":                               "label|disk|==|ssd",
		" Disk = \"fast SSD\" ":                  "label|Disk|==|fast SSD",
		"node.labels.disk!=hdd":                  "label|disk|!=|hdd",
		"Node.Labels.Disk == ssd":                "label|Disk|==|ssd",
		"${meta.disk} is ssd":                    "label|disk|==|ssd",
		"node.kubernetes.io/instance-type=large": "label|node.kubernetes.io/instance-type|==|large",
		"node.role == Worker":                    "role||==|worker",
		"node.hostname==w1":                      "name||==|w1",
		"${node.unique.name} not w1":             "name||!=|w1",
		"node.id == x1":                          "id||==|x1",
		"node.platform.os == Linux":              "os||==|linux",
		"node.platform.arch == x86_64":           "arch||==|amd64",
		"${attr.cpu.arch} = aarch64":             "arch||==|arm64",
		"kubernetes.io/arch=arm64":               "arch||==|arm64",
		"engine.labels.os == ubuntu":             "engine-label|os|==|ubuntu",
		"datacenter == dc1":                      "datacenter||==|dc1",
		"${node.pool} = gpu":                     "pool||==|gpu",
		"node.class=batch":                       "class||==|batch",
		"${attr.cpu.numcores}>=4":                "attribute|cpu.numcores|>=|4",
		"attr.kernel.version version >= 5.4":     "attribute|kernel.version|version|>= 5.4",
		"${meta.rack} regexp ^r[0-9]$":           "label|rack|regexp|^r[0-9]$",
		"${meta.rack} is_set":                    "label|rack|is_set|",
	}, map[string]string{
		"ssd":                       "disk=ssd",
		"=ssd":                      "disk=ssd",
		"disk=a\x00b":               "disk=ssd",
		"disk=":                     "give a value",
		"disk === ssd":              "not supported",
		"disk like ssd":             "not supported",
		"node.hostnam == a":         "node.hostname",
		"meta. = a":                 "no field",
		"node.role == boss":         "manager, worker",
		"${meta.a} = ${meta.b}":     "left only",
		"${meta.a} regexp (":        "missing closing",
		"${meta.a} is_set yes":      "takes no value",
		"meta.a distinct_property ": "not supported",
	})
}
