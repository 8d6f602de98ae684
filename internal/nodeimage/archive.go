package nodeimage

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"runtime"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// BinDir is where the image holds its programs.
const BinDir = "/usr/local/bin"

// Image is the node image. The same programs and version always give the same bytes.
type Image struct {
	programs         Programs
	layer            v1.Descriptor
	config, manifest blob
}

type blob struct {
	v1.Descriptor
	content []byte
}

// Assemble describes the image. It reads the programs once for their digest, and keeps none in memory.
func Assemble(programs Programs) (*Image, error) {
	digest := &digester{hash: sha256.New()}
	if err := writeLayer(digest, programs); err != nil {
		return nil, err
	}
	// The layer is not compressed, since it only crosses a pipe.
	layer := digest.descriptor(types.OCIUncompressedLayer)
	config, err := newBlob(types.OCIConfigJSON, v1.ConfigFile{
		Architecture: runtime.GOARCH,
		OS:           "linux",
		Created:      v1.Time{Time: time.Unix(0, 0).UTC()},
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}},
		Config: v1.Config{
			Env:    []string{"PATH=" + BinDir},
			Labels: map[string]string{"org.opencontainers.image.version": programs.version()},
		},
	})
	if err != nil {
		return nil, err
	}
	manifest, err := newBlob(types.OCIManifestSchema1, v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config.Descriptor, Layers: []v1.Descriptor{layer},
	})
	if err != nil {
		return nil, err
	}
	return &Image{programs: programs, layer: layer, config: config, manifest: manifest}, nil
}

// ID returns the digest by which a CRI runtime identifies the image.
func (i *Image) ID() string { return i.config.Digest.String() }

// Name is empty for no image.
func (i *Image) Name() string {
	if i == nil {
		return ""
	}
	return i.programs.Image()
}

// WriteArchive writes the image as a tar file of the OCI layout.
func (i *Image) WriteArchive(w io.Writer) error {
	entry := i.manifest.Descriptor
	entry.Platform = &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}
	entry.Annotations = map[string]string{"io.containerd.image.name": i.Name(), "org.opencontainers.image.ref.name": i.programs.version()}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{entry}})
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	for _, file := range []struct {
		name    string
		content []byte
	}{
		{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)},
		{"index.json", index},
		{blobPath(i.manifest.Descriptor), i.manifest.content},
		{blobPath(i.config.Descriptor), i.config.content},
	} {
		if err := addFile(archive, file.name, 0o644, int64(len(file.content)), bytes.NewReader(file.content)); err != nil {
			return err
		}
	}
	if err := archive.WriteHeader(header(tar.TypeReg, blobPath(i.layer), 0o644, i.layer.Size)); err != nil {
		return err
	}
	if err := writeLayer(archive, i.programs); err != nil {
		return err
	}
	return archive.Close()
}

func writeLayer(w io.Writer, programs Programs) error {
	layer := tar.NewWriter(w)
	for _, dir := range []*tar.Header{
		header(tar.TypeDir, "tmp/", 0o1777, 0),
		header(tar.TypeDir, "usr/", 0o755, 0),
		header(tar.TypeDir, "usr/local/", 0o755, 0),
		header(tar.TypeDir, "usr/local/bin/", 0o755, 0),
	} {
		if err := layer.WriteHeader(dir); err != nil {
			return err
		}
	}
	for _, name := range programs.All() {
		file, err := os.Open(programs.Path(name))
		if err != nil {
			return err
		}
		info, err := file.Stat()
		if err == nil {
			err = addFile(layer, BinDir[1:]+"/"+name, 0o755, info.Size(), file)
		}
		if err := errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("add %s to the image: %w", programs.Path(name), err)
		}
	}
	return layer.Close()
}

func addFile(archive *tar.Writer, name string, mode, size int64, content io.Reader) error {
	if err := archive.WriteHeader(header(tar.TypeReg, name, mode, size)); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

func header(kind byte, name string, mode, size int64) *tar.Header {
	return &tar.Header{Typeflag: kind, Name: name, Mode: mode, Size: size, ModTime: time.Unix(0, 0), Format: tar.FormatUSTAR}
}

func blobPath(d v1.Descriptor) string { return "blobs/sha256/" + d.Digest.Hex }

func newBlob(mediaType types.MediaType, value any) (blob, error) {
	content, err := json.Marshal(value)
	if err != nil {
		return blob{}, err
	}
	digest, size, err := v1.SHA256(bytes.NewReader(content))
	return blob{v1.Descriptor{MediaType: mediaType, Digest: digest, Size: size}, content}, err
}

// digester hashes and counts what is written to it.
type digester struct {
	hash hash.Hash
	size int64
}

func (d *digester) Write(p []byte) (int, error) {
	d.size += int64(len(p))
	return d.hash.Write(p)
}

func (d *digester) descriptor(mediaType types.MediaType) v1.Descriptor {
	return v1.Descriptor{MediaType: mediaType, Size: d.size, Digest: v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(d.hash.Sum(nil))}}
}
