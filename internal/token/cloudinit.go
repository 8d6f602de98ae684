package token

import "encoding/json"

// retry runs its arguments until they succeed, eight times at most. As arguments, they are never read as shell code.
const retry = `for pause in 0 10 20 40 60 120 120 240; do sleep $pause; if "$@"; then exit 0; fi; done; exit 1`

// CloudInit returns user data that joins a machine. cloud-init runs it once, perhaps before the network or a master is up.
func (i Invitation) CloudInit() (string, error) {
	words, err := json.Marshal(append([]string{"sh", "-c", retry, "sh"}, i.Command()...))
	return "#cloud-config\nruncmd:\n  - " + string(words), err
}
