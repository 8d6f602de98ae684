package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"filippo.io/age"
)

// NewKey returns the text of a key file, as age's own programs write and read it, and its public half.
func NewKey(now time.Time) (file []byte, recipient string, _ error) {
	identity, err := age.GenerateX25519Identity()
	if err != nil {
		return nil, "", err
	}
	recipient = identity.Recipient().String()
	return fmt.Appendf(nil, "# created: %s\n# public key: %s\n%s\n", now.UTC().Format(time.RFC3339), recipient, identity), recipient, nil
}

// ReadIdentities reads a key file. The empty path gives none. Its errors never quote the file.
func ReadIdentities(path string) ([]age.Identity, error) {
	if path == "" {
		return nil, nil
	}
	if isSecret(path) {
		return nil, errors.New("--identity takes the name of a file, not the key itself")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the key: %w", err)
	}
	identities, err := age.ParseIdentities(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s is not a key file as bootstrap snapshot keygen makes one, with a line that begins AGE-SECRET-KEY-", path)
	}
	return identities, nil
}

func isSecret(text string) bool { return strings.Contains(strings.ToUpper(text), "AGE-SECRET-KEY-") }

// ParseRecipients reads public keys, of which there must be one.
func ParseRecipients(keys []string) ([]age.Recipient, error) {
	if len(keys) == 0 {
		return nil, errors.New("a snapshot holds the cluster's keys, and needs a public key to be encrypted to")
	}
	var recipients []age.Recipient
	for _, key := range keys {
		recipient, err := age.ParseX25519Recipient(key)
		if isSecret(key) {
			return nil, errors.New("a recipient is a secret key; give its public half, which begins with age1")
		} else if err != nil {
			return nil, fmt.Errorf("%q is not an age public key; give the one that bootstrap snapshot keygen prints, which begins with age1", key)
		}
		recipients = append(recipients, recipient)
	}
	return recipients, nil
}

func describe(identities []age.Identity) string {
	var keys []string
	for _, identity := range identities {
		if native, ok := identity.(*age.X25519Identity); ok {
			keys = append(keys, native.Recipient().String())
		} else {
			keys = append(keys, "one of another type")
		}
	}
	return strings.Join(keys, " or ")
}
