//go:build linux

// Package registry serves the lab's images, and accepts others.
package registry

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"keelson.dev/keelson/e2e/lab/internal/upstream"
)

// New returns a registry that holds the images of some OCI layouts, each under its
// name without the registry's host, which is how a mirror is asked for it.
// What is pushed goes to dir, and the layouts are only read.
func New(layouts []string, dir string, requests io.Writer) (http.Handler, error) {
	handler := registry.New(registry.WithBlobHandler(registry.NewDiskBlobHandler(dir)), registry.Logger(log.New(requests, "", log.LstdFlags)))
	for _, layout := range layouts {
		if err := add(handler, layout, dir); err != nil {
			return nil, err
		}
	}
	return handler, nil
}

func add(handler http.Handler, layout, dir string) error {
	blobs := filepath.Join(layout, "blobs", "sha256")
	if err := linkBlobs(blobs, filepath.Join(dir, "sha256")); err != nil {
		return err
	}
	data, err := os.ReadFile(filepath.Join(layout, "index.json"))
	if err != nil {
		return err
	}
	index, err := v1.ParseIndexManifest(bytes.NewReader(data))
	if err != nil {
		return err
	}
	for _, manifest := range index.Manifests {
		if err := putManifest(handler, blobs, manifest); err != nil {
			return err
		}
	}
	return nil
}

func linkBlobs(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		// Two layouts may have the same blob.
		if err := os.Symlink(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil && !os.IsExist(err) {
			return err
		}
	}
	return nil
}

func putManifest(handler http.Handler, blobs string, manifest v1.Descriptor) error {
	data, err := os.ReadFile(filepath.Join(blobs, manifest.Digest.Hex))
	if err != nil {
		return err
	}
	name := manifest.Annotations[upstream.NameAnnotation]
	_, path, _ := strings.Cut(name, "/")
	repository, tag, _ := strings.Cut(path, ":")
	request := httptest.NewRequest(http.MethodPut, "/v2/"+repository+"/manifests/"+tag, bytes.NewReader(data))
	request.Header.Set("Content-Type", string(manifest.MediaType))
	response := httptest.NewRecorder()
	handler.ServeHTTP(response, request)
	if response.Code != http.StatusCreated {
		return fmt.Errorf("adding %s to the registry: %s", name, response.Body)
	}
	return nil
}
