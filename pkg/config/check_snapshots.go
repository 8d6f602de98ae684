package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"filippo.io/age"

	"keelson.dev/keelson/internal/layout"
)

// The defaults of a schedule's retention, and of the Secret for a bucket.
const (
	DefaultSnapshotsKept   = 48
	DefaultSnapshotsSecret = "snapshot-credentials"
)

var (
	bucketName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
	regionName = matching(`^[A-Za-z0-9_-]+$`, "is not the name of a region, such as eu-west-1")
)

func (p *parser) checkSnapshots() {
	s := p.Snapshots
	if s == nil {
		return
	}
	p.requireLocation("snapshots.destination", &s.Destination, snapshotDestination)
	if s.Endpoint != "" {
		p.requireLocation("snapshots.endpoint", &s.Endpoint, storageEndpoint)
	}
	p.clean("snapshots.schedule", &s.Schedule, snapshotSchedule)
	p.clean("snapshots.region", &s.Region, regionName)
	p.clean("snapshots.credentialsSecret", &s.CredentialsSecret, dnsName)
	if strings.HasPrefix(s.Destination, "/") {
		for _, field := range [][2]string{{"endpoint", s.Endpoint}, {"region", s.Region}, {"credentialsSecret", s.CredentialsSecret}} {
			if field[1] != "" {
				p.fail("snapshots."+field[0], "", "is for s3:// and gs://, and the destination is a directory")
			}
		}
		if isWithin(s.Destination, layout.Lib) {
			p.warn("snapshots.destination", s.Destination, "is deleted by bootstrap reset, with every snapshot in it; prefer a place such as /var/backups/keelson")
		}
	} else {
		s.CredentialsSecret = cmp.Or(s.CredentialsSecret, DefaultSnapshotsSecret)
	}
	switch {
	case p.given("snapshots.keep") && s.Keep < 1:
		p.fail("snapshots.keep", strconv.Itoa(s.Keep), "must be at least 1")
	case s.Schedule != "":
		s.Keep = cmp.Or(s.Keep, DefaultSnapshotsKept)
	case s.Keep > 0:
		p.warn("snapshots.keep", strconv.Itoa(s.Keep), "counts only scheduled snapshots, and there is no schedule")
	}
	if len(s.Recipients) == 0 {
		p.fail("snapshots.recipients", "", "needs an age public key: a snapshot holds the cluster's keys, and is always encrypted; make one with bootstrap snapshot keygen")
	}
	for i := range s.Recipients {
		p.require(item("snapshots.recipients", i), &s.Recipients[i], ageRecipient)
	}
}

// requireLocation is require for a URL, which is not quoted if it holds a password.
func (p *parser) requireLocation(field string, value *string, canonical func(string) (string, error)) {
	if _, err := canonical(*value); err != nil && strings.Contains(*value, "@") {
		p.fail(field, "", "%v; credentials belong in snapshots.credentialsSecret", err)
		return
	}
	p.require(field, value, canonical)
}

func ageRecipient(text string) (string, error) {
	if _, err := age.ParseX25519Recipient(text); err != nil {
		return "", errors.New("is not an age public key, which is age1 and 58 more characters that include a checksum")
	}
	return text, nil
}

func isWithin(name, dir string) bool { return dir == "/" || strings.HasPrefix(name+"/", dir+"/") }

// notForSnapshots is what the controller must not be able to write, or what does not last.
var notForSnapshots = []string{
	"/etc", "/usr", "/proc", "/sys", "/dev", "/run", "/var/run", "/var/lib/containerd",
	layout.EtcdData, layout.KubeletDir, layout.State, layout.Records, layout.EventsData, layout.Snapshots, layout.BatonDir(""),
}

func snapshotDestination(text string) (string, error) {
	if strings.HasPrefix(text, "/") {
		dir, err := absolutePath(text)
		if i := slices.IndexFunc(notForSnapshots, func(other string) bool { return isWithin(dir, other) || isWithin(other, dir) }); err == nil && i >= 0 {
			err = fmt.Errorf("overlaps %s; choose a directory of its own, such as /var/backups/keelson", notForSnapshots[i])
		}
		return dir, err
	}
	scheme, rest, _ := strings.Cut(text, "://")
	bucket, prefix, _ := strings.Cut(rest, "/")
	if scheme != "s3" && scheme != "gs" || !bucketName.MatchString(bucket) {
		return "", errors.New("must be an absolute path, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX")
	}
	return scheme + "://" + path.Join(bucket, path.Clean("/"+prefix)), nil
}

func storageEndpoint(text string) (string, error) {
	u, err := url.Parse(text)
	if _, schemeErr := httpURL(text); schemeErr != nil || err != nil || u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return "", errors.New("must be https://HOST[:PORT] or http://HOST[:PORT], and no more")
	}
	return u.Scheme + "://" + u.Host, nil
}
