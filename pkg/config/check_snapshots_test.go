package config

import (
	"fmt"
	"strings"
	"testing"

	"filippo.io/age"
)

func TestSnapshots(t *testing.T) {
	key, err := age.GenerateX25519Identity()
	if err != nil {
		t.Fatal(err)
	}
	parse := func(fields string) (*Cluster, error) {
		return Parse("c.yaml", fmt.Appendf(nil, "%ssnapshots: {recipients: [%s], %s}", header, key.Recipient(), fields))
	}
	cfg, err := parse(`destination: "s3://backups//prod/", schedule: "0  * * * MON", endpoint: "https://store.example/"`)
	if err != nil {
		t.Fatal(err)
	}
	if s := cfg.Snapshots; fmt.Sprintf("%s|%s|%d|%s|%s", s.Destination, s.Schedule, s.Keep, s.Endpoint, s.CredentialsSecret) != "s3://backups/prod|0 * * * mon|48|https://store.example|snapshot-credentials" {
		t.Errorf("got %+v", s)
	}
	for fields, want := range map[string]string{
		`destination: backups`:                      "must be an absolute path",
		`destination: "s3://host:9000/b"`:           "must be an absolute path",
		`destination: "s3://id:hunter2@backups"`:    "credentials belong in",
		`destination: /`:                            "overlaps",
		`destination: /var/lib`:                     "overlaps",
		`destination: /var/lib/etcd/backups`:        "overlaps /var/lib/etcd",
		`destination: /b, region: eu`:               "the destination is a directory",
		`destination: /b, keep: 0`:                  "at least 1",
		`destination: /b, schedule: "0 0 30 feb *"`: "never comes",
		`destination: /b, schedule: "@every 2s"`:    "at least 10s",

		`destination: "gs://backups", endpoint: "https://id:hunter2@store.example"`: "and no more",
	} {
		problems := problemsOf(parse(fields))
		if wantProblems(t, problems, want); strings.Contains(problems.Error(), "hunter2") {
			t.Errorf("a password is shown: %v", problems)
		}
	}
	for _, recipient := range []string{"age1" + strings.Repeat("q", 58), key.String()} {
		problems := problemsOf(Parse("c.yaml", []byte(header+"snapshots: {destination: /b, recipients: ["+recipient+"]}")))
		if wantProblems(t, problems, "is not an age public key"); strings.Contains(problems.Error(), key.String()) {
			t.Errorf("a key is shown: %v", problems)
		}
	}
}
