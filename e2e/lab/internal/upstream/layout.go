//go:build linux

package upstream

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// NameAnnotation holds an image's full name in the layout's index.
const NameAnnotation = "io.containerd.image.name"

// writeLayout fills an empty directory with an OCI layout. The images take Debian's files from the root file system in debian.
func writeLayout(layout, debian string, images ...image) error {
	var manifests []v1.Descriptor
	for _, img := range images {
		manifest, err := writeImage(layout, debian, img)
		if err != nil {
			return fmt.Errorf("%s: %w", img.name, err)
		}
		manifests = append(manifests, manifest)
	}
	return writeIndex(layout, manifests)
}

// writeImage adds a one-layer image to an OCI layout. The layer is not
// compressed: it never leaves the machine, and processor time is what a lab lacks.
func writeImage(layout, debian string, img image) (v1.Descriptor, error) {
	layer, err := writeBlob(layout, types.OCIUncompressedLayer, func(w io.Writer) error { return writeLayer(w, debian, img) })
	if err != nil {
		return v1.Descriptor{}, err
	}
	config, err := writeJSON(layout, types.OCIConfigJSON, v1.ConfigFile{
		Architecture: runtime.GOARCH,
		OS:           "linux",
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer.Digest}},
		Config: v1.Config{
			Entrypoint: img.entrypoint, Cmd: img.cmd, User: img.user, WorkingDir: "/",
			Env: []string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
		},
	})
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest, err := writeJSON(layout, types.OCIManifestSchema1, v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: config, Layers: []v1.Descriptor{layer},
	})
	manifest.Annotations = map[string]string{NameAnnotation: img.name}
	return manifest, err
}

func writeIndex(layout string, manifests []v1.Descriptor) error {
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(layout, "index.json"), index, 0o644); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(layout, "oci-layout"), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644)
}

func writeJSON(layout string, mediaType types.MediaType, value any) (v1.Descriptor, error) {
	return writeBlob(layout, mediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

func writeBlob(layout string, mediaType types.MediaType, write func(io.Writer) error) (v1.Descriptor, error) {
	blobs := filepath.Join(layout, "blobs", "sha256")
	if err := os.MkdirAll(blobs, 0o755); err != nil {
		return v1.Descriptor{}, err
	}
	f, err := os.Create(filepath.Join(blobs, "partial"))
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer f.Close()
	sum := sha256.New()
	if err := write(io.MultiWriter(f, sum)); err != nil {
		return v1.Descriptor{}, err
	}
	info, err := f.Stat()
	if err != nil {
		return v1.Descriptor{}, err
	}
	digest := v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum.Sum(nil))}
	return v1.Descriptor{MediaType: mediaType, Size: info.Size(), Digest: digest}, os.Rename(f.Name(), filepath.Join(blobs, digest.Hex))
}
