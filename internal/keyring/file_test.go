package keyring

import (
	"strings"
	"testing"
)

const (
	header    = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n"
	oldSecret = "b2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkb2xkb2w="
	oldKeys   = "{keys: [{name: key1, secret: " + oldSecret + "}]}"
	rendered  = header + "- {resources: [secrets], providers: [{secretbox: " + oldKeys + "}, {identity: {}}]}\n"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// versions returns a file and so many that follow it.
func versions(first string, n int) (files []string, states []State) {
	for data := []byte(first); len(files) <= n; data = must(Advance(data, [32]byte{byte(len(files))})) {
		files, states = append(files, string(data)), append(states, must(Describe(data)))
	}
	return files, states
}

func TestVersions(t *testing.T) {
	files, states := versions(rendered, 6)
	for rank, want := range []string{"key1", "key1 keelson-1", "keelson-1 key1", "keelson-1", "keelson-1 keelson-2", "keelson-2 keelson-1", "keelson-2"} {
		var names []string
		for _, key := range states[rank].Keys {
			names = append(names, key.Name[:min(len(key.Name), len("keelson-1"))])
		}
		if got := strings.Join(names, " "); got != want || Rank([]byte(files[rank])) != rank {
			t.Errorf("version %d has the keys %q and the rank %d", rank, got, states[rank].Rank())
		}
		for earlier := range states {
			// A staged file's keys are all in the next, and a settled one's in the next two.
			want := rank == earlier+1 || rank == earlier+2 && earlier%3 == 0
			if states[rank].Follows(states[earlier]) != want {
				t.Errorf("version %d follows %d: %t", rank, earlier, !want)
			}
		}
	}
	if strings.Contains(files[3], oldSecret) || states[0].Prefix() != "k8s:enc:secretbox:v1:key1:" {
		t.Errorf("the prefix is %s, and the rotated file:\n%s", states[0].Prefix(), files[3])
	}
}

func TestTheUsersOwnProvidersStay(t *testing.T) {
	files, states := versions(header+
		"- {resources: [configmaps], providers: [{aesgcm: {keys: [{name: maps, secret: bWFwcw==}]}}]}\n"+
		"- {resources: [secrets], providers: [{aescbc: {keys: [{name: a, secret: YQ==}, {name: b, secret: Yg==}]}}, {kms: {name: vault, timeout: 3s}}]}\n", 3)
	for _, kept := range []string{"bWFwcw==", "name: vault", "timeout: 3s"} {
		if !strings.Contains(files[3], kept) {
			t.Errorf("%q is gone from:\n%s", kept, files[3])
		}
	}
	if states[3].Provider != "aescbc" || len(states[2].Keys) != 3 || len(states[3].Keys) != 1 || states[3].Rest != states[0].Rest {
		t.Errorf("got %+v", states)
	}
}

func TestAKeyAddedByHandIsNoRotation(t *testing.T) {
	_, states := versions(rendered, 3)
	state := states[3]
	state.Keys = []Key{{Name: "mine", ID: "1"}, state.Keys[0]}
	if state.Phase() != Settled {
		t.Errorf("the retired key of %v would be promoted", state.Keys)
	}
}

func TestFilesThatAreRefused(t *testing.T) {
	for entry, want := range map[string]string{
		"- {resources: [secrets], providers: [{kms: {name: vault}}, {secretbox: " + oldKeys + "}]}": "KMS",
		"- {resources: [secrets], providers: [{identity: {}}, {secretbox: " + oldKeys + "}]}":       "not encrypted",
		"- {resources: [secrets, configmaps], providers: [{secretbox: " + oldKeys + "}]}":           "other resources share",
		"- {resources: ['*.*'], providers: [{secretbox: " + oldKeys + "}]}":                         "wildcard",
		"- {resources: [secrets], providers: [{secretbox: {keys: []}}]}":                            "not a whole",
		"- {resources: [secrets], providers: [{secretbox: {keys: [{secret: " + oldSecret + "}]}}]}": "not a whole",
		"- {resources: [secrets], providers: [{secretbox: " + oldKeys:                               "not a whole",
	} {
		if _, err := Advance([]byte(header+entry), [32]byte{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), oldSecret) {
			t.Errorf("%s: got %v", entry, err)
		}
	}
}
