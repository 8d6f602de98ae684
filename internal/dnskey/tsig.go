// Package dnskey reads a DNS provider's credentials as its own tools write them. No error quotes them.
package dnskey

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// TSIG is a key that signs DNS messages. Its name and algorithm are in lower case, and have no final dot.
type TSIG struct{ Name, Algorithm, Secret string }

// Algorithms lists those that a TSIG key may have.
func Algorithms() []string {
	return []string{"hmac-sha256", "hmac-sha384", "hmac-sha512", "hmac-sha224", "hmac-sha1"}
}

var (
	// A secret may hold //, so a comment begins only outside quotes and after a space.
	comment = regexp.MustCompile(`(?m)"[^"\n]*"|#.*|(?:^|[\s;{])//.*|/\*(?s:.*?)\*/`)

	bindKey       = regexp.MustCompile(`(?i)\bkey\s+"?([^\s"{]+)"?\s*\{([^}]*)\}`)
	bindAlgorithm = regexp.MustCompile(`(?i)\balgorithm\s+"?([\w.-]+)`)
	bindSecret    = regexp.MustCompile(`(?i)\bsecret\s+"?([^";]+)`)
	// nsupdate -y takes this form, and Knot's keymgr prints it as a comment.
	oneLine = regexp.MustCompile(`(?m)\A\s*(?:([\w-]+):)?([\w.-]+):([\w+/=]+)\s*\z|^# (hmac-\w+):([\w.-]+):([\w+/=]+)\s*$`)
	keyName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)
)

// KeyName returns the canonical form of a TSIG key's name.
func KeyName(text string) (string, error) {
	name := canonical(text)
	if !keyName.MatchString(name) || len(name) > 253 {
		return "", errors.New("is not a key's name, which has letters, digits, '-', '_' and '.'")
	}
	return name, nil
}

func canonical(text string) string {
	return strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), ".")
}

// ParseTSIG reads BIND's key statement, [ALGORITHM:]NAME:SECRET, or a bare secret. name and algorithm, which may be
// empty, supply what the text lacks. The error reads on from the text's name.
func ParseTSIG(text, name, algorithm string) (TSIG, error) {
	keys := findTSIG(text)
	if len(keys) > 1 {
		return TSIG{}, fmt.Errorf("holds %d keys; put the one that is meant into a file of its own", len(keys))
	}
	key := keys[0]
	key.Name, key.Algorithm = cmp.Or(canonical(key.Name), name), cmp.Or(canonical(key.Algorithm), algorithm, Algorithms()[0])
	key.Secret = strings.Join(strings.Fields(key.Secret), "")
	secret, secretErr := base64.StdEncoding.DecodeString(key.Secret)
	_, nameErr := KeyName(key.Name)
	switch {
	case secretErr != nil || len(secret) == 0:
		return TSIG{}, errors.New("holds no TSIG key; give what tsig-keygen prints, or the secret alone in base64")
	case key.Name == "":
		return TSIG{}, errors.New("holds only a secret; give the key's name in api.dns.keyName")
	case nameErr != nil:
		return TSIG{}, fmt.Errorf("has a name that %w", nameErr)
	case name != "" && name != key.Name:
		return TSIG{}, fmt.Errorf("holds the key %s, and api.dns.keyName is %s", key.Name, name)
	case !slices.Contains(Algorithms(), key.Algorithm):
		return TSIG{}, fmt.Errorf("has an algorithm other than %s; make a new key with: tsig-keygen %s", strings.Join(Algorithms(), ", "), key.Name)
	case algorithm != "" && algorithm != key.Algorithm:
		return TSIG{}, fmt.Errorf("holds a key for %s, and api.dns.algorithm is %s", key.Algorithm, algorithm)
	}
	return key, nil
}

// findTSIG returns at least one key: text in no other form is taken for a bare secret.
func findTSIG(text string) (keys []TSIG) {
	statements := comment.ReplaceAllStringFunc(text, func(found string) string {
		if strings.HasPrefix(found, `"`) {
			return found
		}
		return found[:strings.IndexAny(found, "#/")] + " "
	})
	for _, m := range bindKey.FindAllStringSubmatch(statements, -1) {
		keys = append(keys, TSIG{m[1], group(bindAlgorithm, m[2]), group(bindSecret, m[2])})
	}
	if len(keys) > 0 {
		return keys
	}
	for _, m := range oneLine.FindAllStringSubmatch(text, -1) {
		keys = append(keys, TSIG{m[2] + m[5], m[1] + m[4], m[3] + m[6]})
	}
	if len(keys) > 0 {
		return keys
	}
	return []TSIG{{Secret: text}}
}

func group(pattern *regexp.Regexp, text string) string {
	if m := pattern.FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}
