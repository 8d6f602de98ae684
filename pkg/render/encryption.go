package render

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"sigs.k8s.io/yaml"
)

// identity comes last, so that it only reads: Secrets from a restored or adopted etcd may be unencrypted.
const encryptionTemplate = `apiVersion: apiserver.config.k8s.io/v1
kind: EncryptionConfiguration
resources:
  - resources: [secrets]
    providers:
      - secretbox:
          keys:
            - name: key1
              secret: %q
      - identity: {}
`

func (k *keyring) encryption() error {
	data, err := k.read(EncryptionConfig)
	if err != nil {
		return err
	}
	if data == nil {
		var key [32]byte
		rand.Read(key[:])
		data = fmt.Appendf(nil, encryptionTemplate, base64.StdEncoding.EncodeToString(key[:]))
		k.made = append(k.made, EncryptionConfig)
	}
	if err := checkEncryption(data); err != nil {
		return k.damaged(EncryptionConfig, err)
	}
	k.keep(EncryptionConfig, data, true)
	return nil
}

// checkEncryption accepts the user's own providers too. Its errors never quote the file.
func checkEncryption(data []byte) error {
	var file struct {
		Kind      string
		Resources []struct {
			Providers []map[string]struct{ Keys []struct{ Secret []byte } }
		}
	}
	if yaml.Unmarshal(data, &file) != nil || file.Kind != "EncryptionConfiguration" || len(file.Resources) == 0 {
		return errors.New("it is not a whole EncryptionConfiguration")
	}
	sizes := map[string][]int{"secretbox": {32}, "aescbc": {16, 24, 32}, "aesgcm": {16, 24, 32}}
	for _, resource := range file.Resources {
		if len(resource.Providers) == 0 || len(resource.Providers[0]) == 0 {
			return errors.New("it lists no provider")
		}
		for _, provider := range resource.Providers {
			for name, settings := range provider {
				wrongSize := func(key struct{ Secret []byte }) bool { return !slices.Contains(sizes[name], len(key.Secret)) }
				if sizes[name] != nil && (len(settings.Keys) == 0 || slices.ContainsFunc(settings.Keys, wrongSize)) {
					return fmt.Errorf("a key of %s is missing or has the wrong length", name)
				}
			}
		}
	}
	return nil
}
