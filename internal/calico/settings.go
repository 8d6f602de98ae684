package calico

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// barePlaceholder is a number that the installer fills in on each node, such as __CNI_MTU__. Until then the text is not JSON.
var barePlaceholder = regexp.MustCompile(`(:\s*)(__[A-Z_]+__)`)

// disguised is such a placeholder for as long as it has to pass for a string.
var disguised = regexp.MustCompile(`"bare(__[A-Z_]+__)"`)

// editJSON changes the JSON object under one key of the ConfigMap.
func (p *parts) editJSON(key string, edit func(map[string]any) error) error {
	text, _ := p.settings[key].(string)
	decoder := json.NewDecoder(strings.NewReader(barePlaceholder.ReplaceAllString(text, `$1"bare$2"`)))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil || object == nil {
		return fmt.Errorf("has no JSON object under %s in its ConfigMap", key)
	}
	if err := edit(object); err != nil {
		return err
	}
	edited, err := json.MarshalIndent(object, "", "  ")
	p.settings[key] = disguised.ReplaceAllString(string(edited), "$1") + "\n"
	return err
}

// editIPAM changes how Calico's CNI plug-in gets addresses.
func (p *parts) editIPAM(edit func(ipam map[string]any) error) error {
	return p.editJSON("cni_network_config", func(network map[string]any) error {
		plugins, _ := network["plugins"].([]any)
		for _, entry := range plugins {
			plugin, _ := entry.(map[string]any)
			if ipam, found := plugin["ipam"].(map[string]any); found && plugin["type"] == "calico" {
				return edit(ipam)
			}
		}
		return errors.New("has no plug-in of the type calico, with an ipam, in its cni_network_config")
	})
}
