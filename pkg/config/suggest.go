package config

import (
	"errors"
	"slices"
	"strings"
)

// synonyms are other installers' words for ours.
var synonyms = map[string]string{
	"master": "control-plane", "controller": "control-plane", "server": "control-plane", "agent": "worker",
	"podsubnet": "podCIDRs", "servicesubnet": "serviceCIDRs", "certsans": "altNames", "networking": "network",
	"ip": "address", "hostname": "name", "clustername": "name", "hosts": "nodes", "version": "kubernetesVersion",
	"args": "extraArgs", "flannel": "kube-flannel", "api-server": "api",
}

// advice ends a message about an unknown word: with the nearest known one, or else with all of them if they are few.
func advice(word string, known []string) string {
	const few = 16
	if near := nearest(strings.ToLower(word), known); near != "" {
		return "; did you mean " + near + "?"
	}
	if len(known) > few {
		return ""
	}
	return "; the choices are " + strings.Join(known, ", ")
}

func nearest(word string, known []string) string {
	const longest = 64
	if slices.Contains(known, synonyms[word]) {
		return synonyms[word]
	}
	if len(word) > longest {
		return ""
	}
	best, least := "", len(word)/3+2
	for _, candidate := range known {
		d := distance(word, strings.ToLower(candidate))
		if strings.HasSuffix(candidate, "-"+word) {
			d = 1
		}
		if d < least {
			best, least = candidate, d
		}
	}
	return best
}

// distance counts the insertions, deletions and replacements that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// oneOf returns a check that a value is among the choices.
func oneOf[T ~string](choices ...T) func(string) (string, error) {
	known := make([]string, len(choices))
	for i, choice := range choices {
		known[i] = string(choice)
	}
	return func(value string) (string, error) {
		if !slices.Contains(known, value) {
			return "", errors.New("is not known" + advice(value, known))
		}
		return value, nil
	}
}
