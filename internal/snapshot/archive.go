// Package snapshot writes and reads the archive that holds all of a cluster: its data, keys and configuration.
// An archive is a tar file, compressed with gzip and encrypted with age. Both ways it is a stream.
package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"slices"

	"filippo.io/age"

	"keelson.dev/keelson/internal/snapshotplan"
)

// Format goes up only when an earlier build would misread an archive. Readers ignore unknown fields and files.
const Format = 1

// The files of an archive, besides the rest of tls/.
const (
	ManifestFile   = "manifest.json"
	ConfigFile     = "cluster.yaml"
	EncryptionFile = "tls/encryption.yaml"
	DatabaseFile   = "etcd.db"
)

// Manifest is an archive's first file. It holds nothing secret.
type Manifest struct {
	Format int `json:"format"`
	snapshotplan.Name
	// Keelson is the build that took the snapshot, and Kubernetes the version in its configuration.
	Keelson    string   `json:"keelson"`
	Kubernetes string   `json:"kubernetes"`
	Etcd       Database `json:"etcd"`
	// Files lists all that follows.
	Files []string `json:"files"`
}

// Database describes DatabaseFile.
type Database struct {
	// Version is that of the member, and StorageVersion that of the schema, which etcd 3.5 does not tell.
	Version        string `json:"version"`
	StorageVersion string `json:"storageVersion,omitempty"`
	// Revision was current just before the snapshot, which has every write up to it.
	Revision int64 `json:"revision"`
	Size     int64 `json:"size"`
	External bool  `json:"external,omitempty"`
}

// Write makes an archive of files, by their names in an asset directory, and of a database of the manifest's size.
// It encrypts unless the manifest says Plain. After an error, what it has written is no archive that Extract takes.
func Write(out io.Writer, manifest Manifest, recipients []age.Recipient, files map[string][]byte, database io.Reader) error {
	names := slices.Sorted(maps.Keys(files))
	manifest.Format, manifest.Files = Format, append(slices.Clone(names), DatabaseFile)
	described, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	var sealed io.WriteCloser
	if !manifest.Plain {
		if sealed, err = age.Encrypt(out, recipients...); err != nil {
			return err
		}
		out = sealed
	}
	packed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
	archive := tar.NewWriter(packed)
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o600, Size: size, ModTime: manifest.Time})
		if err == nil {
			_, err = io.Copy(archive, content)
		}
		return err
	}
	if err := add(ManifestFile, int64(len(described)), bytes.NewReader(described)); err != nil {
		return err
	}
	for _, name := range names {
		if err := add(name, int64(len(files[name])), bytes.NewReader(files[name])); err != nil {
			return err
		}
	}
	if err := add(DatabaseFile, manifest.Etcd.Size, checkDatabase(database, manifest.Etcd.Size)); err != nil {
		return err
	}
	if err := archive.Close(); err != nil {
		return err
	}
	if err := packed.Close(); err != nil || sealed == nil {
		return err
	}
	return sealed.Close()
}

var errChecksum = errors.New("the database does not match etcd's checksum of it")

// checkedDatabase ends with an error unless it has the size, and its last bytes are the SHA-256 of the others.
type checkedDatabase struct {
	source io.Reader
	// body counts what is left before the checksum.
	body    int64
	sum     hash.Hash
	claimed []byte
}

func checkDatabase(source io.Reader, size int64) io.Reader {
	return &checkedDatabase{source: source, body: max(size-sha256.Size, 0), sum: sha256.New()}
}

func (c *checkedDatabase) Read(buffer []byte) (int, error) {
	n, err := c.source.Read(buffer)
	body := min(int64(n), c.body)
	c.sum.Write(buffer[:body])
	c.body, c.claimed = c.body-body, append(c.claimed, buffer[body:n]...)
	switch {
	case err == io.EOF && c.body > 0:
		err = fmt.Errorf("the database ends %d bytes early", c.body+sha256.Size)
	case len(c.claimed) > sha256.Size, err == io.EOF && !bytes.Equal(c.claimed, c.sum.Sum(nil)):
		err = errChecksum
	}
	return n, err
}
