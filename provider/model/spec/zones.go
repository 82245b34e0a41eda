package spec

import (
	"regexp"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // a scratch image has no zones

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// maxZoneWords is the most in any zone's name: America/North_Dakota/New_Salem.
const maxZoneWords = 5

var zoneWord = regexp.MustCompile(`[^/_-]+[/_-]*`)

// loadZone finds an IANA zone, whatever the case of its name.
func loadZone(typed string) (*time.Location, error) {
	name := strings.Trim(typed, `"'`)
	// The machine's own zone could differ between two providers.
	if words := zoneWord.FindAllString(name, -1); len(words) > 0 && len(words) <= maxZoneWords && !strings.HasPrefix(fold(name), "local") {
		for _, spelling := range spellings(words) {
			if zone, err := time.LoadLocation(spelling); err == nil {
				return zone, nil
			}
		}
	}
	return nil, orchestrators.Invalid("%.80q is not a time zone: give a name like Europe/Berlin or UTC", typed)
}

// spellings returns the words with each one as typed, capitalised, in capitals or in small letters. The zones cannot be listed.
func spellings(words []string) []string {
	if len(words) == 0 {
		return []string{""}
	}
	var all []string
	upper, lower := strings.ToUpper(words[0]), strings.ToLower(words[0])
	for _, rest := range spellings(words[1:]) {
		for _, first := range slices.Compact([]string{upper[:1] + lower[1:], upper, lower, words[0]}) {
			all = append(all, first+rest)
		}
	}
	return all
}
