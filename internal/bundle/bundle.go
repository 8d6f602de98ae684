// Package bundle gathers what somebody needs to explain a cluster's trouble, and no secrets.
package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/internal/version"
)

// logLines bounds each log.
const logLines = 2000

var errNotYAML = errors.New("it is not valid YAML")

// Bundle is a set of files. The zero value is empty. It is safe for concurrent use.
type Bundle struct {
	mutex   sync.Mutex
	files   map[string][]byte
	missing []string
}

// add is the only way in, so that everything is scrubbed. What comes with an error is kept as far as it goes.
func (b *Bundle) add(name string, data []byte, err error) {
	if err != nil {
		b.Miss(name, err)
	}
	if err != nil && len(data) == 0 {
		return
	}
	data = scrub(data)
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.files == nil {
		b.files = map[string][]byte{}
	}
	b.files[name] = data
}

func (b *Bundle) addJSON(name string, value any) {
	data, err := json.MarshalIndent(value, "", "  ")
	b.add(name, append(data, '\n'), err)
}

// addDocument adds Kubernetes objects, or a configuration.
func (b *Bundle) addDocument(name string, document []byte, err error) {
	if err != nil {
		b.Miss(name, err)
		return
	}
	data, err := redacted(document)
	b.add(name, data, err)
}

// Miss records that something could not be gathered.
func (b *Bundle) Miss(what string, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.missing = append(b.missing, string(scrub(fmt.Appendf(nil, "%s: %v", what, err))))
}

// Missing lists what could not be gathered, and why.
func (b *Bundle) Missing() []string {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return slices.Sorted(slices.Values(b.missing))
}

// Archive returns the bundle as a .tar.gz with one top directory.
func (b *Bundle) Archive(now time.Time) ([]byte, error) {
	about := fmt.Appendf(nil, "Gathered by Keelson %s at %s.\n", version.Version, now.UTC().Format(time.RFC3339))
	for _, line := range b.Missing() {
		about = fmt.Appendf(about, "not gathered: %s\n", line)
	}
	b.add("about.txt", about, nil)

	b.mutex.Lock()
	defer b.mutex.Unlock()
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		if err := archive.WriteHeader(&tar.Header{Name: "keelson-support/" + name, Mode: 0o600, Size: int64(len(b.files[name])), ModTime: now.Truncate(time.Second)}); err != nil {
			return nil, err
		}
		if _, err := archive.Write(b.files[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return out.Bytes(), err
}
