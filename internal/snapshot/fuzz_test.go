package snapshot

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"io"
	"os"
	"path/filepath"
	"testing"
)

// FuzzExtract changes the tar file, since gzip's checksum would stop nearly every change to the archive around it.
func FuzzExtract(f *testing.F) {
	sum := sha256.Sum256([]byte("data"))
	db := append([]byte("data"), sum[:]...)
	manifest := Manifest{Etcd: Database{Size: int64(len(db))}}
	manifest.Plain = true
	f.Add(must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(write(manifest, db))))))))
	f.Fuzz(func(t *testing.T, content []byte) {
		var archive bytes.Buffer
		packer := must(gzip.NewWriterLevel(&archive, gzip.NoCompression))
		must(packer.Write(content))
		must(0, packer.Close())

		parent := t.TempDir()
		dir := filepath.Join(parent, "out")
		_, err := Extract(&archive, nil, dir)
		if left := must(os.ReadDir(parent)); err != nil && len(left) > 0 || len(left) > 1 {
			t.Fatalf("got %v, and left %v", err, left)
		}
		if err != nil {
			return
		}
		if names := must(os.ReadDir(dir)); len(names) != 3 {
			t.Fatalf("it unpacked %v", names)
		}
		got := must(os.ReadFile(filepath.Join(dir, DatabaseFile)))
		body := max(len(got)-sha256.Size, 0)
		if sum := sha256.Sum256(got[:body]); !bytes.Equal(sum[:], got[body:]) {
			t.Fatalf("it took the database %q", got)
		}
	})
}
