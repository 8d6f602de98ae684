package nodestate

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

type value struct{ Name string }

const (
	absent = "absent"
	older  = `{"version":1,"data":{"Name":"older"}}`
	whole  = `{"version":1,"data":{"Name":"whole","fromANewerBuild":true}}`
	future = `{"version":2,"data":{"Name":"future"}}`
)

func fileWith(t *testing.T, first, spare string) File[value] {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.json")
	for name, content := range map[string]string{path: first, path + spareSuffix: spare} {
		if content == absent {
			continue
		}
		if err := os.WriteFile(name, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return File[value](path)
}

func copies(f File[value]) (both [2]string) {
	for i, suffix := range []string{"", spareSuffix} {
		data, err := os.ReadFile(string(f) + suffix)
		if both[i] = string(data); err != nil {
			both[i] = absent
		}
	}
	return both
}

func TestOneWholeCopyIsEnoughAndMendsTheOther(t *testing.T) {
	for _, given := range [][2]string{
		{whole, absent}, {whole, ""}, {whole, older}, {absent, whole}, {"", whole}, {whole[:20], whole}, {"\x00\x00", whole}, {"{}", whole},
	} {
		file := fileWith(t, given[0], given[1])
		if got, err := file.Read(); err != nil || got.Name != "whole" {
			t.Errorf("%q: read %v, %v", given, got, err)
		}
		if err := file.Mend(); err != nil || copies(file) != [2]string{whole, whole} {
			t.Errorf("%q: mended to %q, %v", given, copies(file), err)
		}
	}
}

func TestWhatCannotBeReadIsNamedAndLeftAlone(t *testing.T) {
	for given, want := range map[[2]string]string{
		{absent, absent}: "no such file",
		{"", absent}:     "state.json is damaged",
		{absent, ""}:     "state.json.spare is damaged",
		{future, future}: "has format version 2, and this build reads version 1",
	} {
		file := fileWith(t, given[0], given[1])
		got, err := file.Read()
		if got != (value{}) || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: read %v, %v; want %q", given, got, err, want)
		}
		if errors.Is(err, fs.ErrNotExist) != (given == [2]string{absent, absent}) {
			t.Errorf("%q: damage and absence are confused: %v", given, err)
		}
		if file.Mend() == nil || copies(file) != given {
			t.Errorf("%q: mended to %q", given, copies(file))
		}
	}
}

func TestWriteStoresBothCopies(t *testing.T) {
	file := fileWith(t, older, absent)
	if err := errors.Join(file.Write(value{"new"}), os.Remove(string(file))); err != nil {
		t.Fatal(err)
	}
	if got, err := file.Read(); err != nil || got.Name != "new" {
		t.Errorf("the spare holds %v, %v", got, err)
	}
}

func TestExpand(t *testing.T) {
	node := Node{Name: "n1", Address: netip.MustParseAddr("2001:db8::1"), Etcd: &Member{InitialCluster: "n1=$(NODE_NAME)"}}
	got := node.Expand([]string{"$(NODE_NAME)", "$(NODE_ADDRESS)", "https://$(NODE_HOST):1", "$(NODE_ETCD_CLUSTER)", "$(OTHER) $$"})
	if want := []string{"n1", "2001:db8::1", "https://[2001:db8::1]:1", "n1=$(NODE_NAME)", "$(OTHER) $$"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
