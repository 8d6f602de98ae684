package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var sample = release{version: "v1.2.3", date: time.Date(2030, time.May, 4, 3, 2, 1, 0, time.UTC)}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// smallTree writes its files as a umask of 077 would.
func smallTree(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "keelson")
	must(t, os.MkdirAll(dir+"/bin", 0o700))
	must(t, os.WriteFile(dir+"/bin/bootstrap", []byte("program"), 0o700))
	must(t, os.WriteFile(dir+"/text", []byte("text"), 0o600))
	must(t, os.Symlink("bin/bootstrap", dir+"/link"))
	must(t, setModes(dir))
	return dir
}

func TestATarballHasNothingOfTheMachine(t *testing.T) {
	var packed bytes.Buffer
	must(t, sample.tarball(&packed, smallTree(t)))
	unpacked, err := gzip.NewReader(&packed)
	must(t, err)
	var listing []string
	for archive := tar.NewReader(unpacked); ; {
		h, err := archive.Next()
		if err == io.EOF {
			break
		}
		must(t, err)
		if !h.ModTime.Equal(sample.date) || h.Uid != 0 {
			t.Errorf("got %+v", h)
		}
		listing = append(listing, fmt.Sprintf("%s %o %d%s", h.Name, h.Mode, h.Size, h.Linkname))
	}
	const want = "keelson/ 755 0, keelson/bin/ 755 0, keelson/bin/bootstrap 755 7, keelson/link 777 0bin/bootstrap, keelson/text 644 4"
	if got := strings.Join(listing, ", "); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestInstallReplacesAProgramThatIsInUse(t *testing.T) {
	tree, prefix := smallTree(t), t.TempDir()
	must(t, install(tree, prefix))
	running, err := os.Open(prefix + "/bin/bootstrap")
	must(t, err)
	defer running.Close()
	must(t, os.WriteFile(tree+"/bin/bootstrap", []byte("its successor"), 0o755))
	must(t, install(tree, prefix))
	old, err := io.ReadAll(running)
	must(t, err)
	installed, err := os.ReadFile(prefix + "/link")
	must(t, err)
	if string(old) != "program" || string(installed) != "its successor" {
		t.Errorf("the running program reads %q, and the installed one %q", old, installed)
	}
}

func TestPackageVersionsAreInOrder(t *testing.T) {
	if _, err := exec.LookPath("dpkg"); err != nil {
		t.Skip(err)
	}
	earlier, date := "0~", sample.date
	for _, version := range []string{"dev", "v0.1.0-ffff", "v0.1.0-0000", "v0.1.0-rc.1", "v0.1.0", "v0.2.0-aaaa", "0.10.0"} {
		date = date.Add(time.Second)
		later := release{version, date}.packageVersion()
		if output, err := exec.CommandContext(t.Context(), "dpkg", "--compare-versions", earlier, "lt", later).CombinedOutput(); err != nil || len(output) > 0 {
			t.Errorf("%s does not come before %s: %s", earlier, later, output)
		}
		earlier = later
	}
}

func TestUnknownPlatformsAreRefused(t *testing.T) {
	for _, name := range []string{"linux", "windows/amd64", "linux/386"} {
		if _, err := parsePlatforms([]string{"linux/arm64", name}); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestTheManualPagesKeepTheHelpsText(t *testing.T) {
	dir := t.TempDir()
	must(t, sample.manPages(dir))
	page, err := os.ReadFile(dir + "/bootstrap-node-remove.1")
	must(t, err)
	for _, want := range []string{`"May 2030" "Keelson v1.2.3"`, "--dry-run"} {
		if !strings.Contains(string(page), want) {
			t.Errorf("no %s in:\n%s", want, page)
		}
	}
}
