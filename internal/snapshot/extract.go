package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"filippo.io/age"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/snapshotplan"
)

// Why an archive cannot be read.
var (
	// ErrNotArchive is for any other kind of file, etcdctl's snapshots among them.
	ErrNotArchive = errors.New("it is not a Keelson snapshot")
	ErrNoKey      = errors.New("the snapshot is encrypted, and no key was given")
	ErrWrongKey   = errors.New("the snapshot was not encrypted to this key")
	ErrDamaged    = errors.New("the snapshot is truncated or altered")
)

const (
	ageMagic  = "age-encryption.org/"
	gzipMagic = "\x1f\x8b"
	// smallFileLimit is for all but the database.
	smallFileLimit = 16 << 20
)

// Extract unpacks an archive into dir, which must be empty or missing, and checks it to its last byte. That leaves
// ConfigFile, tls/ as in an asset directory, and DatabaseFile. After an error, dir is as it was.
// An archive that is not encrypted needs no identities.
func Extract(r io.Reader, identities []age.Identity, dir string) (_ Manifest, err error) {
	existing, err := os.ReadDir(dir)
	missing := errors.Is(err, fs.ErrNotExist)
	if err != nil && !missing {
		return Manifest{}, err
	} else if len(existing) > 0 {
		return Manifest{}, fmt.Errorf("cannot unpack a snapshot into %s: it is not empty", dir)
	}
	source := &watched{Reader: r}
	manifest, err := unpack(source, identities, dir)
	if err == nil {
		return manifest, nil
	}
	for _, name := range []string{ConfigFile, DatabaseFile, "tls"} {
		_ = os.RemoveAll(filepath.Join(dir, name))
	}
	if missing {
		_ = os.Remove(dir)
	}
	switch {
	case source.err != nil:
		// A broken download says nothing about the archive.
		err = fmt.Errorf("cannot read the snapshot: %w", source.err)
	case errors.Is(err, syscall.ENOSPC):
		err = fmt.Errorf("no room to unpack the snapshot, whose database takes %s: %w", snapshotplan.Size(manifest.Etcd.Size), err)
	}
	return Manifest{}, err
}

// watched remembers a reader's failure, which the layers above it would disguise.
type watched struct {
	io.Reader
	err error
}

func (w *watched) Read(buffer []byte) (int, error) {
	n, err := w.Reader.Read(buffer)
	if err != nil && err != io.EOF {
		w.err = err
	}
	return n, err
}

func damaged(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it ends too early")
	}
	return fmt.Errorf("%w: %v\n  use another copy of it, or an earlier one: bootstrap snapshot list DEST", ErrDamaged, err)
}

// decrypt returns the compressed stream.
func decrypt(r io.Reader, identities []age.Identity) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(len(ageMagic))
	switch {
	case bytes.HasPrefix(start, []byte(gzipMagic)):
		return buffered, nil
	case !strings.HasPrefix(ageMagic, string(start)):
		return nil, ErrNotArchive
	case len(start) < len(ageMagic):
		return nil, damaged(io.EOF)
	case len(identities) == 0:
		return nil, fmt.Errorf("%w\n  name the file that bootstrap snapshot keygen made: --identity FILE", ErrNoKey)
	}
	opened, err := age.Decrypt(buffered, identities...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, fmt.Errorf("%w, %s\n  give --identity the key of one of the recipients that it was taken for", ErrWrongKey, describe(identities))
	} else if err != nil {
		return nil, damaged(err)
	}
	return opened, nil
}

func unpack(r io.Reader, identities []age.Identity, dir string) (manifest Manifest, _ error) {
	packed, err := decrypt(r, identities)
	if err != nil {
		return manifest, err
	}
	stream, err := gzip.NewReader(packed)
	if err != nil {
		return manifest, damaged(err)
	}
	archive := tar.NewReader(stream)
	if manifest, err = readManifest(archive); err != nil {
		return manifest, err
	}
	var seen []string
	for {
		header, err := archive.Next()
		if err == io.EOF {
			break
		} else if err != nil {
			return manifest, damaged(err)
		}
		if err := extractFile(dir, header, archive); err != nil {
			return manifest, err
		}
		seen = append(seen, header.Name)
	}
	// Only the end shows that nothing was cut off or added.
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return manifest, damaged(err)
	}
	for _, name := range append([]string{ConfigFile, EncryptionFile, DatabaseFile}, manifest.Files...) {
		if !slices.Contains(seen, name) {
			return manifest, damaged(fmt.Errorf("it lacks %q", name))
		}
	}
	return manifest, nil
}

func readManifest(archive *tar.Reader) (manifest Manifest, _ error) {
	header, err := archive.Next()
	if errors.Is(err, tar.ErrHeader) || err == nil && header.Name != ManifestFile {
		return manifest, ErrNotArchive
	} else if err != nil {
		return manifest, damaged(err)
	}
	text, err := io.ReadAll(io.LimitReader(archive, smallFileLimit))
	if err != nil {
		return manifest, damaged(err)
	}
	// A later format may give the other fields other types.
	err = json.Unmarshal(text, &manifest)
	switch {
	case manifest.Format > Format:
		return manifest, fmt.Errorf("the snapshot has format %d, and this build reads %d\n  use the bootstrap that took it, %s", manifest.Format, Format, manifest.Keelson)
	case err != nil || manifest.Format < 1:
		return manifest, ErrNotArchive
	}
	return manifest, nil
}

func extractFile(dir string, header *tar.Header, content io.Reader) error {
	switch name := header.Name; {
	case header.Typeflag != tar.TypeReg || !fs.ValidPath(name):
		return damaged(fmt.Errorf("%q is not a plain file within it", name))
	case name == DatabaseFile:
		content = checkDatabase(content, header.Size)
	case name != ConfigFile && !strings.HasPrefix(name, "tls/"):
		return nil
	case header.Size > smallFileLimit:
		return damaged(fmt.Errorf("%q is too large", name))
	}
	source := &watched{Reader: content}
	if err := durable.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_, err := durable.Create(filepath.Join(dir, header.Name), source)
	if source.err != nil {
		return damaged(source.err)
	}
	return err
}
