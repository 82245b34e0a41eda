package spec

import (
	"strings"
	"testing"
)

func scheduled(text string) pairs { return pairs{"topic": CronTopic, "schedule": text} }

func TestSchedulesAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"*/5 * * * *":                               "*/5 * * * *",
		" 0  9\t? * MON - Fri ":                     "0 9 ? * mon-fri",
		"0, 30 9 * * *":                             "0,30 9 * * *",
		"0 0 29 2 *":                                "0 0 29 2 *",
		"@Daily ;; @EVERY  90 sec;\n":               "@daily; @every 1m30s",
		"@hourly\n@every 1.5s":                      "@hourly; @every 1.5s",
		"TZ=utc 0 9 * * *":                          "0 9 * * *",
		"cron_tz = europe/BERLIN\t@daily; @weekly":  "CRON_TZ=Europe/Berlin @daily; @weekly",
		`TZ="america/port-au-prince" @daily`:        "CRON_TZ=America/Port-au-Prince @daily",
		"TZ=us/pacific @daily; TZ=etc/gmt-3 @daily": "CRON_TZ=US/Pacific @daily; CRON_TZ=Etc/GMT-3 @daily",
		"TZ=Antarctica/McMurdo @daily":              "CRON_TZ=Antarctica/McMurdo @daily",
	} {
		given := pairs{"Topic": "payments, Cron-Function", " Schedule": typed}
		for _, s := range []*Spec{mustParse(t, deployment(nil, given)), stored(t, given)} {
			if got, err := s.Schedule(); err != nil || got.String() != want || got.Overlap {
				t.Errorf("%q: got %v, %v, want %q", typed, got, err, want)
			}
		}
	}
}

func TestAnInvalidScheduleIsRefusedButOpens(t *testing.T) {
	for text, phrase := range map[string]string{
		" ; ":                           "empty",
		"TZ=UTC":                        "0 fields",
		"CRON_TZ=":                      "not a time zone",
		"TZ=Local @daily":               "not a time zone",
		"TZ=Mars/Olympus @daily":        "Europe/Berlin",
		"TZ=../../etc/passwd @daily":    "not a time zone",
		"TZ=UTC TZ=UTC":                 "1 fields",
		"0 0 30 2 *":                    "never run",
		", * * * *":                     "4 fields",
		"0 */5 * * * *":                 "6 fields",
		"0 0 L * *":                     "days 1-31",
		"0 0 * * 7":                     "weekdays 0-6",
		"*/0 * * * *":                   "positive",
		"@reboot":                       "use @hourly",
		"@every":                        "not a duration",
		"@every -1m":                    "not a duration",
		"@every 500ms":                  "from 1s",
		"@daily; 61 * * * *":            `"61 * * * *"`,
		strings.Repeat("@daily;", 1000): "more than 100",
	} {
		if _, _, err := Parse(deployment(nil, scheduled(text))); !isRefusal(err, phrase) {
			t.Errorf("%.40q: got %v, want a refusal with %q", text, err, phrase)
		}
		if schedule, err := stored(t, scheduled(text)).Schedule(); schedule != nil || !isRefusal(err, phrase) {
			t.Errorf("%.40q, stored: got %v, %v", text, schedule, err)
		}
	}
}

func TestHalfAScheduleDeploysAndSaysWhatItLacks(t *testing.T) {
	for phrase, given := range map[string]pairs{
		"needs the annotation topic":    {"schedule": "nightly", "topic": "payments"},
		"needs the annotation schedule": {"topic": CronTopic},
	} {
		if schedule, err := mustParse(t, deployment(nil, given)).Schedule(); schedule != nil || !isRefusal(err, phrase) {
			t.Errorf("%v: got %v, %v", given, schedule, err)
		}
	}
	if schedule, err := mustParse(t, deployment(scheduled("@daily"), nil)).Schedule(); schedule != nil || err != nil {
		t.Errorf("as labels: got %v, %v", schedule, err)
	}
}

func TestOverlap(t *testing.T) {
	if schedule, err := mustParse(t, deployment(pairs{overlapKey: "Yes"}, scheduled("@daily"))).Schedule(); err != nil || !schedule.Overlap {
		t.Errorf("got %+v, %v", schedule, err)
	}
	if _, _, err := Parse(deployment(pairs{overlapKey: "maybe"}, scheduled("@daily"))); !isRefusal(err, "true or false") {
		t.Errorf("got %v", err)
	}
}

func FuzzSchedule(f *testing.F) {
	f.Add("TZ=Asia/Tokyo 1-5/2,7 ? * jan mon; @every 1h")
	f.Add("TZ=İ/ſ_K @daily")
	f.Fuzz(func(t *testing.T, text string) {
		schedule, err := (&Spec{Sent: Sent{Annotations: scheduled(text)}}).Schedule()
		if err != nil {
			return
		}
		again, err := (&Spec{Sent: Sent{Annotations: scheduled(schedule.String())}}).Schedule()
		if err != nil || again.String() != schedule.String() {
			t.Errorf("%q reads back as %v, %v", schedule, again, err)
		}
	})
}
