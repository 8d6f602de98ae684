package render

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/internal/durable"
)

const (
	indexFile = "index.json"
	// indexFormat changes only when an older build would misread the directory.
	indexFormat = 1
)

// index tells render's files from the user's. Its zero value stands for a directory that was never rendered.
type index struct {
	Format  int    `json:"format"`
	Keelson string `json:"keelson"`
	// Unfinished is set while files are being changed. Files then lists both the old and the new.
	Unfinished bool `json:"unfinished,omitempty"`
	// Server is what SetServer last recorded.
	Server string   `json:"server,omitempty"`
	Files  []string `json:"files"`
}

func readIndex(dir string) (index, error) {
	var i index
	name := filepath.Join(dir, indexFile)
	data, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return i, nil
	} else if err != nil {
		return i, err
	}
	if err := json.Unmarshal(data, &i); err != nil || i.Format < 1 {
		return i, fmt.Errorf("%s is damaged, or is not Keelson's\n  to keep the keys, copy tls/ into an empty directory and render there", name)
	}
	if i.Format != indexFormat {
		return i, fmt.Errorf("%s has format %d, from Keelson %s, and this build reads format %d\n  use the bootstrap of that version, or a later one",
			name, i.Format, i.Keelson, indexFormat)
	}
	return i, nil
}

// neverRendered is the error for a directory that has no index.
func neverRendered(dir string) error {
	remedy := "make one: bootstrap render --asset-dir " + dir
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("there is no asset directory at %s\n  %s", dir, remedy)
	}
	return fmt.Errorf("%s is not an asset directory: it has no %s\n  %s", dir, indexFile, remedy)
}

func (i index) write(dir string) error {
	data, err := json.MarshalIndent(i, "", "  ")
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, indexFile), append(data, '\n'), 0o644)
}
