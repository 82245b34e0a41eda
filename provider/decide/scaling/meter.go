package scaling

import "time"

// Interval is how often an awake function's load is read. With meterWindow it
// puts a step in load fully on show within 1.5 s.
const Interval = 500 * time.Millisecond

const meterWindow = time.Second

// Totals is a reading of counters that only grow.
type Totals struct {
	At    time.Time
	Calls uint64
	// OpenTime is the time that all calls have been open, added up.
	OpenTime time.Duration
}

// Meter turns totals into rates over about the last second.
type Meter struct {
	readings []Totals
}

// Read takes a reading and returns calls a second and mean concurrency.
func (m *Meter) Read(now Totals) (rps, concurrency float64) {
	// Readings are kept at most every half interval, however often they are taken.
	if len(m.readings) == 0 || now.At.Sub(m.readings[len(m.readings)-1].At) >= Interval/2 {
		m.readings = append(m.readings, now)
	}
	for len(m.readings) > 1 && now.At.Sub(m.readings[1].At) >= meterWindow-Interval/10 {
		m.readings = m.readings[1:]
	}
	first := m.readings[0]
	seconds := max(now.At.Sub(first.At), meterWindow-Interval/10).Seconds()
	return float64(now.Calls-first.Calls) / seconds, (now.OpenTime - first.OpenTime).Seconds() / seconds
}
