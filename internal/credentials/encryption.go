package credentials

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/internal/durable"
	"keelson.dev/keelson/internal/keyring"
	"keelson.dev/keelson/internal/layout"
	"keelson.dev/keelson/internal/nodestate"
)

const (
	// EncryptionFile holds the keys with which API servers encrypt Secrets.
	EncryptionFile = layout.PKI + "/encryption.yaml"
	// EncryptionSpare exists once the key has been rotated, since the asset directory then has no copy.
	EncryptionSpare = EncryptionFile + ".spare"
	// RotationFile outlasts the loss of both.
	RotationFile = layout.State + "/encryption.json"

	encryptionFormat  = "keelson.dev/sealed-encryption/v1"
	restoreEncryption = "copy it from another server, or recover from a snapshot taken since the last rotation"
)

// rotation records the rank of the file that the node last had.
type rotation struct {
	Rank int `json:"rank"`
}

func rotationOf(root layout.Root) nodestate.File[rotation] {
	return nodestate.File[rotation](root.Path(RotationFile))
}

// outdated reports whether the node has had a later version of the file.
func outdated(root layout.Root, data []byte) bool {
	had, _ := rotationOf(root).Read() // there is none before the first rotation
	return keyring.Rank(data) < had.Rank
}

// readEncryption returns the node's file, from the spare if it is damaged.
func readEncryption(root layout.Root) (data []byte, fromSpare bool, err error) {
	if data, err = parseFile(root.Path(EncryptionFile), checkEncryption); err == nil {
		return data, false, nil
	}
	if spare, spareErr := parseFile(root.Path(EncryptionSpare), checkEncryption); spareErr == nil && !outdated(root, spare) {
		return spare, true, nil
	}
	return nil, false, err
}

// EncryptionIsRewound reports whether an earlier file, such as the asset directory's, was put in the place of a rotated one.
// A change of key or provider by hand is no such thing, since each of its steps keeps the key that was writing.
func EncryptionIsRewound(root layout.Root) bool {
	data, _, err := readEncryption(root)
	spare, spareErr := parseFile(root.Path(EncryptionSpare), keyring.Describe)
	return err == nil && spareErr == nil && keyring.Rank(data) < spare.Rank() && !bytes.Contains(data, []byte(spare.Keys[0].Name))
}

// keepSpare never replaces what may be the last copy of the key.
func keepSpare(root layout.Root) error {
	data, _, err := readEncryption(root)
	rank := keyring.Rank(data)
	if err != nil || rank == 0 && !exists(root.Path(EncryptionSpare)) || EncryptionIsRewound(root) {
		return nil
	}
	if err := rotationOf(root).Write(rotation{Rank: rank}); err != nil {
		return err
	}
	return durable.WriteFile(root.Path(EncryptionSpare), data, secret)
}

// Encryption describes the node's file, or says why its key cannot be rotated.
func Encryption(root layout.Root) (keyring.State, error) {
	_, state, err := rotatable(root)
	return state, err
}

func rotatable(root layout.Root) (data []byte, state keyring.State, err error) {
	if data, err = os.ReadFile(root.Path(EncryptionFile)); err != nil {
		return nil, state, err
	}
	if state, err = keyring.Describe(data); err != nil {
		return nil, state, fmt.Errorf("%s: %w", EncryptionFile, err)
	}
	return data, state, nil
}

// ErrEncryptionChanged means that the file is no longer the one that a step was decided on.
var ErrEncryptionChanged = errors.New(EncryptionFile + " has changed meanwhile")

// unchanged is rotatable for the file that has this hash.
func unchanged(root layout.Root, hash string) ([]byte, keyring.State, error) {
	data, state, err := rotatable(root)
	if err == nil && state.Hash != hash {
		return nil, state, ErrEncryptionChanged
	}
	return data, state, err
}

// replaceEncryption makes one change to the file that has this hash.
func replaceEncryption(root layout.Root, hash string, change func([]byte) ([]byte, error)) error {
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	data, state, err := unchanged(root, hash)
	if err != nil {
		return err
	}
	if data, err = change(data); err != nil {
		return err
	}
	if next, err := keyring.Describe(data); err != nil || !next.Follows(state) {
		return errors.Join(errors.New("the new file does not follow from "+EncryptionFile), err)
	}
	return storeEncryption(root, data)
}

func storeEncryption(root layout.Root, data []byte) error {
	for _, leftover := range append(leftoversOf(root, EncryptionFile), leftoversOf(root, EncryptionSpare)...) {
		if err := durable.Remove(leftover); err != nil {
			return err
		}
	}
	if err := durable.WriteFile(root.Path(EncryptionFile), data, secret); err != nil {
		return err
	}
	return keepSpare(root)
}

// AdvanceEncryption makes the next version of the file that has this hash. A new key is made here, and never leaves unsealed.
func AdvanceEncryption(root layout.Root, hash string) error {
	var key [32]byte
	rand.Read(key[:])
	return replaceEncryption(root, hash, func(data []byte) ([]byte, error) { return keyring.Advance(data, key) })
}

// SealEncryption encrypts the file that has this hash to another server's public key, which is PKIX.
func SealEncryption(root layout.Root, hash string, nodeKey []byte) ([]byte, error) {
	data, _, err := unchanged(root, hash)
	if err != nil {
		return nil, err
	}
	return seal(nodeKey, encryptionFormat, []sealedFile{{EncryptionFile, data}})
}

// AdoptEncryption puts what SealEncryption made in the place of the file that has this hash.
func AdoptEncryption(root layout.Root, hash string, sealed []byte) error {
	return replaceEncryption(root, hash, func([]byte) ([]byte, error) {
		files, err := open(root, encryptionFormat, sealed)
		return contentOf(files, EncryptionFile), err
	})
}

// CatchUp takes a later file from what Seal made. It is for a server that is given the keys again: one that lost
// its role while it was off has missed the rotations since, and still holds keys.
func CatchUp(root layout.Root, node nodestate.Node, sealed []byte) error {
	files, err := openOwn(root, node, sealed)
	if err != nil {
		return err
	}
	unlock, err := lock(root)
	if err != nil {
		return err
	}
	defer unlock()
	own, _, _ := readEncryption(root) // a lost file has the lowest rank
	if given := contentOf(files, EncryptionFile); keyring.Rank(given) > keyring.Rank(own) && !outdated(root, given) {
		return storeEncryption(root, given)
	}
	return nil
}
