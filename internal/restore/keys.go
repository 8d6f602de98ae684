package restore

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
	"sigs.k8s.io/yaml"
)

// encryptedMark begins a value that the API server has encrypted. The provider, its version and the key's name follow, each with a colon.
const encryptedMark = "k8s:enc:"

// errKMS is for a value that only a running KMS plug-in could open.
var errKMS = errors.New("it is encrypted by a KMS plug-in")

// Keys are those of an EncryptionConfiguration. The zero value reads only what is not encrypted.
type Keys struct{ keys []key }

type key struct {
	provider, name string
	secret         []byte
}

func (k key) prefix() string { return encryptedMark + k.provider + ":v1:" + k.name + ":" }

// ReadKeys reads an EncryptionConfiguration. Its errors never quote the file.
func ReadKeys(path string) (Keys, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return Keys{}, err
	}
	var file struct {
		Kind      string
		Resources []struct {
			Providers []map[string]struct {
				Keys []struct {
					Name   string
					Secret []byte
				}
			}
		}
	}
	if yaml.Unmarshal(data, &file) != nil || file.Kind != "EncryptionConfiguration" {
		return Keys{}, fmt.Errorf("%s is not a whole EncryptionConfiguration", path)
	}
	var keys Keys
	for _, resource := range file.Resources {
		for _, providers := range resource.Providers {
			for provider, settings := range providers {
				for _, k := range settings.Keys {
					keys.keys = append(keys.keys, key{provider, k.Name, k.Secret})
				}
			}
		}
	}
	return keys, nil
}

// open returns what is stored under an etcd key, and the key that opened it: nil if it was not encrypted.
func (k Keys) open(at string, value []byte) ([]byte, *key, error) {
	if !bytes.HasPrefix(value, []byte(encryptedMark)) {
		return value, nil, nil
	}
	parts := strings.SplitN(string(value[:min(len(value), 256)]), ":", 6)
	if len(parts) < 6 {
		return nil, nil, errors.New("its encryption's header is damaged")
	}
	provider, name := parts[2], parts[4]
	if provider == "kms" {
		return nil, nil, errKMS
	}
	reason := "is not among the keys"
	for i, candidate := range k.keys {
		if sealed, matches := bytes.CutPrefix(value, []byte(candidate.prefix())); matches {
			if plain, ok := candidate.open(at, sealed); ok {
				return plain, &k.keys[i], nil
			}
			reason = "is another than the one of that name"
		}
	}
	return nil, nil, fmt.Errorf("its %s key %q %s", provider, name, reason)
}

const boxNonce = 24

func (k key) open(at string, sealed []byte) (plain []byte, ok bool) {
	if k.provider == "secretbox" {
		if len(k.secret) != 32 || len(sealed) < boxNonce {
			return nil, false
		}
		return secretbox.Open(nil, sealed[boxNonce:], (*[boxNonce]byte)(sealed), (*[32]byte)(k.secret))
	}
	block, err := aes.NewCipher(k.secret)
	switch {
	case err != nil:
	case k.provider == "aesgcm":
		if gcm, err := cipher.NewGCMWithRandomNonce(block); err == nil {
			plain, err = gcm.Open(nil, nil, sealed, []byte(at))
			return plain, err == nil
		}
	case k.provider == "aescbc" && len(sealed) >= 2*aes.BlockSize && len(sealed)%aes.BlockSize == 0:
		plain = make([]byte, len(sealed)-aes.BlockSize)
		cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:])
		// CBC has no check of its own, and a wrong key gives good padding once in 256 times.
		padding := int(plain[len(plain)-1])
		if padding >= 1 && padding <= aes.BlockSize && looksStored(plain) {
			return plain[:len(plain)-padding], true
		}
	}
	return nil, false
}

// seal is the reverse of open. The key has opened something, so it has the right length.
func (k key) seal(at string, plain []byte) ([]byte, error) {
	out := []byte(k.prefix())
	if k.provider == "secretbox" {
		var nonce [boxNonce]byte
		rand.Read(nonce[:])
		return secretbox.Seal(append(out, nonce[:]...), plain, &nonce, (*[32]byte)(k.secret)), nil
	}
	block, err := aes.NewCipher(k.secret)
	if err != nil {
		return nil, err
	}
	if k.provider == "aesgcm" {
		gcm, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		return gcm.Seal(out, nil, plain, []byte(at)), nil
	}
	iv, padding := make([]byte, aes.BlockSize), aes.BlockSize-len(plain)%aes.BlockSize
	rand.Read(iv)
	padded := slices.Concat(plain, bytes.Repeat([]byte{byte(padding)}, padding))
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(padded, padded)
	return slices.Concat(out, iv, padded), nil
}
