// Package nodestate reads and writes the small versioned files under a node's state directory.
// The node cannot boot without them, so each is kept twice.
package nodestate

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"keelson.dev/keelson/internal/durable"
)

// formatVersion changes only when an older reader would misread a file. Readers ignore unknown fields.
const formatVersion = 1

const spareSuffix = ".spare"

// File is the path of a state file that holds a T.
type File[T any] string

type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Read returns the file's value, from the spare copy if the first is damaged.
// The error wraps fs.ErrNotExist only when neither copy exists.
func (f File[T]) Read() (T, error) {
	value, err := read[T](string(f))
	if err == nil {
		return value, nil
	}
	value, spareErr := read[T](string(f) + spareSuffix)
	if spareErr == nil || errors.Is(err, fs.ErrNotExist) {
		return value, spareErr
	}
	return value, err
}

// Write stores both copies. It writes nothing when they already hold the value.
func (f File[T]) Write(value T) error {
	data, err := json.MarshalIndent(envelope[T]{Version: formatVersion, Data: value}, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	if err := durable.WriteFile(string(f), data, 0o644); err != nil {
		return err
	}
	return durable.WriteFile(string(f)+spareSuffix, data, 0o644)
}

// Mend rewrites a damaged copy from the whole one. The caller must be the file's only writer.
func (f File[T]) Mend() error {
	if _, err := f.Read(); err != nil {
		return err
	}
	whole, other := string(f), string(f)+spareSuffix
	if _, err := read[T](whole); err != nil {
		whole, other = other, whole
	}
	// The bytes are copied, since they may hold fields that only a newer build knows.
	data, err := os.ReadFile(whole)
	if err != nil {
		return err
	}
	return durable.WriteFile(other, data, 0o644)
}

func read[T any](path string) (T, error) {
	var file envelope[T]
	var zero T
	data, err := os.ReadFile(path)
	if err != nil {
		return zero, err
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return zero, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if file.Version != formatVersion {
		return zero, fmt.Errorf("%s has format version %d, and this build reads version %d", path, file.Version, formatVersion)
	}
	return file.Data, nil
}
