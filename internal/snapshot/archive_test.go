package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"filippo.io/age"

	"keelson.dev/keelson/internal/etcd"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	key   = must(age.GenerateX25519Identity())
	files = map[string][]byte{ConfigFile: []byte("kind: Cluster"), EncryptionFile: []byte("a secret key"), "tls/etcd/ca.key": []byte("another")}
)

// database spans several of age's chunks.
func database() []byte {
	data := make([]byte, 200<<10)
	rand.Read(data)
	sum := sha256.Sum256(data)
	return append(data, sum[:]...)
}

func write(manifest Manifest, db []byte) ([]byte, error) {
	var out bytes.Buffer
	err := Write(&out, manifest, []age.Recipient{key.Recipient()}, files, bytes.NewReader(db))
	return out.Bytes(), err
}

func archiveOf(db []byte) []byte {
	return must(write(Manifest{Etcd: Database{Size: int64(len(db))}}, db))
}

func refused(t *testing.T, archive io.Reader, identities ...age.Identity) error {
	t.Helper()
	parent := t.TempDir()
	_, err := Extract(archive, identities, filepath.Join(parent, "out"))
	if left := must(os.ReadDir(parent)); err == nil || len(left) > 0 {
		t.Fatalf("got %v, and left %v", err, left)
	}
	return err
}

func TestRoundTrip(t *testing.T) {
	for _, plain := range []bool{false, true} {
		db, dir := database(), t.TempDir()
		manifest := Manifest{Etcd: Database{Size: int64(len(db))}}
		manifest.Plain = plain
		archive := must(write(manifest, db))
		if _, err := gzip.NewReader(bytes.NewReader(archive)); (err == nil) != plain {
			t.Errorf("plain is %t, and gzip says %v", plain, err)
		}
		got := must(Extract(bytes.NewReader(archive), []age.Identity{must(age.GenerateX25519Identity()), key}, dir))
		if got.Format != 1 || len(got.Files) != 4 || !bytes.Equal(must(os.ReadFile(filepath.Join(dir, DatabaseFile))), db) {
			t.Errorf("the database or the manifest differs: %+v", got)
		}
		for name, want := range files {
			if path := filepath.Join(dir, name); !bytes.Equal(must(os.ReadFile(path)), want) || must(os.Stat(path)).Mode() != 0o600 {
				t.Errorf("%s differs, or is not private", name)
			}
		}
		if _, err := Extract(bytes.NewReader(archive), []age.Identity{key}, dir); err == nil || len(must(os.ReadDir(dir))) != 3 {
			t.Errorf("a directory in use: %v", err)
		}
	}
}

func TestDamage(t *testing.T) {
	archive := archiveOf(database())
	payload := bytes.Index(archive, []byte("\n--- ")) + len("\n--- ") + 43 + 1 + 16
	const chunk = 64<<10 + 16
	for _, at := range []int{0, 5, 30, payload - 20, payload, payload + 9, payload + chunk, payload + 2*chunk + 1, len(archive) - 16, len(archive) - 1} {
		if err := refused(t, bytes.NewReader(archive[:at]), key); !errors.Is(err, ErrDamaged) {
			t.Errorf("cut at %d: %v", at, err)
		}
		altered := slices.Clone(archive)
		altered[at] ^= 1
		if err := refused(t, bytes.NewReader(altered), key); at >= payload && !errors.Is(err, ErrDamaged) {
			t.Errorf("altered at %d: %v", at, err)
		}
	}
	if err := refused(t, bytes.NewReader(append(slices.Clone(archive), 0)), key); !errors.Is(err, ErrDamaged) {
		t.Errorf("a byte added: %v", err)
	}
	network := errors.New("connection reset")
	if err := refused(t, io.MultiReader(bytes.NewReader(archive[:2*chunk]), iotest.ErrReader(network)), key); !errors.Is(err, network) || errors.Is(err, ErrDamaged) {
		t.Errorf("a broken download: %v", err)
	}
}

func TestKeysAndStrangers(t *testing.T) {
	archive, other := archiveOf(database()), must(age.GenerateX25519Identity())
	if err := refused(t, bytes.NewReader(archive), other); !errors.Is(err, ErrWrongKey) || !strings.Contains(err.Error(), other.Recipient().String()) {
		t.Errorf("a wrong key: %v", err)
	}
	if err := refused(t, bytes.NewReader(archive)); !errors.Is(err, ErrNoKey) {
		t.Errorf("no key: %v", err)
	}
	if err := refused(t, bytes.NewReader(make([]byte, 4096)), key); !errors.Is(err, ErrNotArchive) {
		t.Errorf("etcdctl's file: %v", err)
	}
	if _, err := ParseRecipients([]string{key.String()}); err == nil || strings.Contains(err.Error(), key.String()) {
		t.Errorf("a secret key for a recipient: %v", err)
	}
	if _, err := (Node{}).Take(t.Context(), Order{}); err == nil || !strings.Contains(err.Error(), "public key") {
		t.Errorf("no recipient: %v", err)
	}
	for want, entries := range map[string][]string{
		"format 2":         {ManifestFile, `{"format": 2, "files": 3}`},
		"not a plain file": {ManifestFile, `{"format": 1}`, "tls/../../x", ""},
		"lacks":            {ManifestFile, `{"format": 1}`, ConfigFile, "", "later.txt", ""},
		"not a Keelson":    {"notes.txt", ""},
	} {
		var out bytes.Buffer
		packed := gzip.NewWriter(&out)
		writer := tar.NewWriter(packed)
		for entry := range slices.Chunk(entries, 2) {
			must(0, writer.WriteHeader(&tar.Header{Name: entry[0], Size: int64(len(entry[1]))}))
			must(io.WriteString(writer, entry[1]))
		}
		must(0, errors.Join(writer.Close(), packed.Close()))
		if err := refused(t, &out); !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestBadDatabaseGivesNoArchive(t *testing.T) {
	db := database()
	altered := slices.Clone(db)
	altered[100] ^= 1
	for _, bad := range [][]byte{db[:len(db)/2], db[:len(db)-1], altered, append(slices.Clone(db), 0)} {
		written, err := write(Manifest{Etcd: Database{Size: int64(len(db))}}, bad)
		if err == nil {
			t.Fatalf("%d bytes were taken", len(bad))
		}
		_ = refused(t, bytes.NewReader(written), key)
	}
}

func TestWire(t *testing.T) {
	content := database()
	var sent bytes.Buffer
	must(0, Send(&sent, &Archive{Manifest{Keelson: "v1"}, io.NopCloser(bytes.NewReader(content))}))
	receive := func(stream []byte) ([]byte, error) {
		archive, err := Receive(io.NopCloser(bytes.NewReader(stream)))
		if err != nil {
			return nil, err
		}
		return io.ReadAll(archive)
	}
	if got, err := receive(sent.Bytes()); err != nil || !bytes.Equal(got, content) {
		t.Fatalf("got %d of %d bytes, %v", len(got), len(content), err)
	}
	first := bytes.IndexByte(sent.Bytes(), '\n') + 1
	for _, at := range []int{0, first, first + 2, first + 4, first + 4 + 128<<10, sent.Len() - 36, sent.Len() - 32, sent.Len() - 1} {
		if _, err := receive(sent.Bytes()[:at]); !errors.Is(err, ErrCutShort) {
			t.Errorf("cut at %d: %v", at, err)
		}
	}
	sent.Bytes()[first+9] ^= 1
	if _, err := receive(sent.Bytes()); err == nil {
		t.Error("an altered stream is taken")
	}
	plain := &Archive{ReadCloser: io.NopCloser(bytes.NewReader(content))}
	if plain.Plain = true; Send(io.Discard, plain) == nil {
		t.Error("an archive that is not encrypted is sent")
	}
}

// TestRotationDuringSnapshot lets a rotation advance by any number of steps between any two reads.
func TestRotationDuringSnapshot(t *testing.T) {
	// Each step has the node's keys, and those with which Secrets are stored then.
	steps := []struct{ keys, used string }{{"a", "a"}, {"ab", "a"}, {"ba", "a"}, {"ba", "ab"}, {"ba", "b"}, {"b", "b"}}
	var explore func(moments []int)
	explore = func(moments []int) {
		if len(moments) < 6 {
			for next := slices.Max(append([]int{0}, moments...)); next < len(steps); next++ {
				explore(append(slices.Clone(moments), next))
			}
			return
		}
		reads := 0
		now := func() int { reads++; return moments[min(reads, len(moments))-1] }
		keys, db, err := together(
			func() (map[string][]byte, error) {
				return map[string][]byte{EncryptionFile: []byte(steps[now()].keys)}, nil
			},
			func() (*etcd.Snapshot, error) {
				return &etcd.Snapshot{ReadCloser: io.NopCloser(strings.NewReader(steps[now()].used))}, nil
			},
		)
		if err != nil {
			t.Fatalf("%v: %v", moments, err)
		}
		if used := string(must(io.ReadAll(db))); strings.Trim(used, string(keys[EncryptionFile])) != "" {
			t.Fatalf("%v: the keys %s do not open %s", moments, keys[EncryptionFile], used)
		}
	}
	explore(nil)
}
