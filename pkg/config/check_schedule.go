package config

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/internal/snapshotplan"
)

func snapshotSchedule(text string) (_ string, err error) {
	if text = strings.Join(strings.Fields(text), " "); !strings.HasPrefix(text, "@every ") {
		if text, err = cronSchedule(text); err != nil {
			return "", err
		}
	}
	_, err = snapshotplan.ParseSchedule(text)
	return text, err
}

var cronTerm = regexp.MustCompile(`^(?:\*|(\w+)(?:-(\w+))?)(?:/[1-9]\d?)?$`)

func cronSchedule(text string) (string, error) {
	if slices.Contains([]string{"@hourly", "@daily", "@weekly", "@monthly", "@yearly"}, text) {
		return text, nil
	}
	limits := []struct {
		name        string
		least, most int
		words       string
	}{
		{"minute", 0, 59, ""},
		{"hour", 0, 23, ""},
		{"day", 1, 31, ""},
		{"month", 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec"},
		{"weekday", 0, 7, "sun mon tue wed thu fri sat"},
	}
	fields := strings.Fields(strings.ToLower(text))
	if len(fields) != len(limits) {
		return "", errors.New("must have cron's five fields: minute, hour, day, month and weekday")
	}
	for i, limit := range limits {
		invalid := func(bound string) bool {
			n, err := strconv.Atoi(bound)
			return bound != "" && !slices.Contains(strings.Fields(limit.words), bound) && (err != nil || n < limit.least || n > limit.most)
		}
		for term := range strings.SplitSeq(fields[i], ",") {
			if match := cronTerm.FindStringSubmatch(term); match == nil || invalid(match[1]) || invalid(match[2]) {
				return "", errors.New("has an invalid " + limit.name)
			}
		}
	}
	return strings.Join(fields, " "), nil
}
