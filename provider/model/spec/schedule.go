package spec

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// CronTopic is the topic that turns the annotation "schedule" on.
	CronTopic  = "cron-function"
	overlapKey = "com.openfaas.schedule.overlap"

	maxRules = 100
)

var (
	zonePrefix = regexp.MustCompile(`(?i)^(?:CRON_)?TZ\s*=\s*(\S*)\s*`)
	// listSpace is space that cannot separate two fields.
	listSpace = regexp.MustCompile(`\s*([,/-])\s*`)
)

// Schedule says when a function runs by itself.
type Schedule struct {
	Rules []Rule
	// Overlap lets a run start while the last is still going.
	Overlap bool
}

// Rule is one expression of a schedule: an interval, or times on a calendar.
type Rule struct {
	// Text is the expression without the accidents of its spelling.
	Text  string
	Every time.Duration
	// Calendar knows no clock change: it takes and gives readings of Zone's clocks, as if in UTC.
	Calendar *cron.SpecSchedule
	Zone     *time.Location
}

// String is the same for two schedules that differ only in spelling.
func (s *Schedule) String() string {
	texts := make([]string, len(s.Rules))
	for i, rule := range s.Rules {
		texts[i] = rule.Text
	}
	return strings.Join(texts, "; ")
}

// Schedule parses the function's schedule, which is nil if it asks for none.
// The error says why one that it seems to ask for will not fire.
func (s *Spec) Schedule() (*Schedule, error) {
	text, given := s.Sent.annotation("schedule")
	switch subscribed := s.Sent.hasTopic(CronTopic); {
	case !given && !subscribed:
		return nil, nil
	case !subscribed:
		return nil, orchestrators.Invalid("the annotation schedule needs the annotation topic: %s beside it", CronTopic)
	case !given:
		return nil, orchestrators.Invalid(`topic %s needs the annotation schedule beside it: write it like "*/5 * * * *"`, CronTopic)
	}
	schedule := &Schedule{Overlap: readOverlap(newSettings(s.Sent))}
	for expression := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' || r == '\n' }) {
		if expression = strings.TrimSpace(expression); expression == "" {
			continue
		}
		if len(schedule.Rules) == maxRules {
			return nil, orchestrators.Invalid("annotation schedule has more than %d expressions: join some with lists and ranges", maxRules)
		}
		rule, err := parseRule(expression)
		if err != nil {
			return nil, orchestrators.Invalid("annotation schedule: %.80q: %w", expression, err)
		}
		schedule.Rules = append(schedule.Rules, rule)
	}
	if len(schedule.Rules) == 0 {
		return nil, orchestrators.Invalid(`annotation schedule is empty: write it like "*/5 * * * *"`)
	}
	return schedule, nil
}

// checkSchedule lets half of the pair of annotations pass, since another tool may read it.
func checkSchedule(s *Spec) error {
	if _, given := s.Sent.annotation("schedule"); !given || !s.Sent.hasTopic(CronTopic) {
		return nil
	}
	_, err := s.Schedule()
	return err
}

func readOverlap(s *settings) (overlap bool) {
	read(s, &overlap, ParseBool, overlapKey)
	return overlap
}

// annotation finds a key in any case. Labels do not count: one named "schedule" is likely someone else's.
func (s Sent) annotation(key string) (value string, found bool) {
	if value, found = s.Annotations[key]; found {
		return value, true
	}
	var first string
	for given := range s.Annotations {
		if strings.EqualFold(strings.TrimSpace(given), key) {
			first = min(given, cmp.Or(first, given))
		}
	}
	return s.Annotations[first], first != ""
}

func (s Sent) hasTopic(topic string) bool {
	topics, _ := s.annotation("topic")
	return slices.ContainsFunc(strings.Split(topics, ","), func(given string) bool { return fold(given) == topic })
}

// parseRule keeps the zone from the library, which panics on one that stands alone.
func parseRule(expression string) (rule Rule, err error) {
	rule.Zone = time.UTC
	if prefix := zonePrefix.FindStringSubmatch(expression); prefix != nil {
		if rule.Zone, err = loadZone(prefix[1]); err != nil {
			return rule, err
		}
		expression = expression[len(prefix[0]):]
	}
	if interval, isInterval := strings.CutPrefix(fold(expression), "@every"); isInterval {
		rule.Every, err = durationWithin(time.Second, 366*24*time.Hour)(strings.TrimSpace(interval))
		rule.Text = "@every " + rule.Every.String()
		return rule, err
	}
	fields := strings.Fields(listSpace.ReplaceAllString(fold(expression), "$1"))
	if rule.Calendar, err = parseCalendar(fields); err != nil {
		return rule, err
	}
	if rule.Text = strings.Join(fields, " "); rule.Zone != time.UTC {
		rule.Text = "CRON_TZ=" + rule.Zone.String() + " " + rule.Text
	}
	return rule, nil
}

func parseCalendar(fields []string) (*cron.SpecSchedule, error) {
	named := len(fields) > 0 && fields[0][0] == '@'
	if !named && len(fields) != 5 {
		return nil, orchestrators.Invalid("it has %d fields: give five (minute, hour, day, month, weekday), or an interval like @every 30s", len(fields))
	}
	parsed, err := cron.ParseStandard(strings.Join(fields, " "))
	calendar, ok := parsed.(*cron.SpecSchedule)
	switch {
	case !ok && named:
		return nil, orchestrators.Invalid("it is not known: use @hourly, @daily, @weekly, @monthly, @yearly or @every 30s")
	case !ok:
		return nil, orchestrators.Invalid("%.120s: use minutes 0-59, hours 0-23, days 1-31, months 1-12 or jan-dec, and weekdays 0-6 or sun-sat", err)
	}
	calendar.Location = time.UTC
	// The search covers five years, and so a 29 February.
	if calendar.Minute == 0 || calendar.Hour == 0 || calendar.Next(time.Unix(0, 0)).IsZero() {
		return nil, orchestrators.Invalid("there is no such date, so it would never run")
	}
	return calendar, nil
}
