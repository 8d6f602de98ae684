package snapshotplan

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const shortestInterval = 10 * time.Second

// Schedule is a cron schedule, in UTC.
type Schedule struct{ cron cron.Schedule }

// ParseSchedule takes cron's five fields, a word such as @daily, or @every and a duration.
func ParseSchedule(text string) (Schedule, error) {
	if interval, found := strings.CutPrefix(text, "@every "); found {
		every, err := time.ParseDuration(interval)
		if err != nil || every < shortestInterval {
			return Schedule{}, fmt.Errorf("needs a duration of at least %s, as in @every 30m", shortestInterval)
		}
		return Schedule{cron.Every(every)}, nil
	}
	if fields := strings.Fields(text); len(fields) == 5 {
		fields[4] = withoutSeven(fields[4])
		text = strings.Join(fields, " ")
	}
	parsed, err := cron.ParseStandard("CRON_TZ=UTC " + text)
	if err != nil {
		return Schedule{}, fmt.Errorf("is not a cron schedule: %w", err)
	}
	if parsed.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("names a day that never comes")
	}
	return Schedule{parsed}, nil
}

// withoutSeven spells cron's second number for Sunday as the library wants it.
func withoutSeven(weekdays string) string {
	terms := strings.Split(weekdays, ",")
	for i, term := range terms {
		span, stepText, stepped := strings.Cut(term, "/")
		from, isRange := strings.CutSuffix(span, "-7")
		if from == "7" {
			terms[i] = "0"
		} else if isRange {
			first, err := strconv.Atoi(from)
			if err != nil {
				first = strings.Index("sun mon tue wed thu fri sat", strings.ToLower(from)) / 4
			}
			step, _ := strconv.Atoi(stepText)
			if terms[i] = from + "-6"; stepped {
				terms[i] += "/" + stepText
			}
			if (7-first)%max(step, 1) == 0 {
				terms[i] += ",0"
			}
		}
	}
	return strings.Join(terms, ",")
}

// Due returns when the snapshot after one taken at last should be. If there has been none, that is long past,
// so a new destination is tried at once. Times that were missed make one snapshot due, however many they are.
func (s Schedule) Due(last time.Time) time.Time {
	if last.IsZero() {
		return last
	}
	return s.cron.Next(last.UTC())
}
