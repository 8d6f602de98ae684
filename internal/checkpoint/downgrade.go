package checkpoint

import (
	"fmt"
	"strconv"
	"strings"
)

// checkDowngrade refuses an API server that is older than the version as which the proven one has stored the data.
// A trial cannot judge that: it would start, and then fail on some objects or drop fields of others.
func (p program) checkDowngrade(proven program) error {
	stored := minorOf(proven.Image)
	for _, item := range items(proven.flag("emulated-version")) {
		if minor := strings.TrimPrefix(item, "kube="); !strings.Contains(minor, "=") {
			stored = minor
		}
	}
	from, fromKnown := kubernetesMinor(stored)
	if to, known := kubernetesMinor(minorOf(p.Image)); known && fromKnown && to < from {
		return fmt.Errorf("its image %s is older than %s, as which the data has been stored; bootstrap upgrade --to says how to go down", p.Image, stored)
	}
	return nil
}

func kubernetesMinor(version string) (int, bool) {
	text, isKubernetes := strings.CutPrefix(version, "1.")
	minor, err := strconv.Atoi(text)
	return minor, isKubernetes && err == nil
}
