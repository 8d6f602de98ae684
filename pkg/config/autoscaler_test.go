package config

import (
	"strings"
	"testing"
)

func TestAutoscalerMistakes(t *testing.T) {
	on := func(more string) string {
		return "addons: {clusterAutoscaler: {enabled: true, provider: aws, " + more + "}}\n"
	}
	for body, want := range map[string]string{
		"addons: {clusterAutoscaler: {enabled: true}}":           "provider: needs a value",
		"addons: {clusterAutoscaler: {provider: 'a b'}}":         "one of the autoscaler's providers",
		on("nodeGroups: [{max: 1}]"):                             "name: needs a value",
		on("nodeGroups: [{name: a}]"):                            "max: needs a value",
		on("nodeGroups: [{name: a, min: 2, max: 1}]"):            "less than min",
		on("nodeGroups: [{name: a, min: -1, max: 1}]"):           "negative",
		on("nodeGroups: [{name: a, max: 1}, {name: a, max: 2}]"): "twice",
		on("credentialsSecret: default/cloud"):                   "must be in kube-system",
		on("env: {A=B: c}"):                                      "variable's name",
		on("env: {NODE_NAME: c}"):                                "set by Keelson",
		on("env: {KEY: '-----BEGIN PRIVATE KEY-----'}"):          "use credentialsSecret",

		on("nodeGroups: [{name: a, max: 1}]") + "components: {cluster-autoscaler: {extraArgs: ['--nodes=0:1:b']}}": "would replace",
	} {
		t.Run(body, func(t *testing.T) { wantProblems(t, problemsOf(Parse("c.yaml", []byte(header+body))), want) })
	}
}

func TestAutoscalerCanBeSwitchedOffWithItsSettingsInPlace(t *testing.T) {
	const body = `
cloudProvider: external
addons: {clusterAutoscaler: {enabled: true, provider: aws, env: {A: "007", B: ""}}}
components: {cluster-autoscaler: {extraArgs: ["--nodes=0:1:a", "--nodes=0:1:b"], patches: [{spec: {replicas: 2}}]}}`
	on, err := Parse("c.yaml", []byte(header+body))
	if err != nil {
		t.Fatal(err)
	}
	stored, err := on.Stored().Marshal()
	if err != nil {
		t.Fatal(err)
	}
	off, err := Parse("c.yaml", []byte(strings.Replace(string(stored), "enabled: true", "enabled: false", 1)))
	if err != nil {
		t.Fatal(err)
	}
	if !on.Runs(ComponentAutoscaler) || off.Runs(ComponentAutoscaler) || off.Addons.ClusterAutoscaler.Variables()["A"] != "007" {
		t.Errorf("got %+v from:\n%s", off.Addons, stored)
	}
}

func TestEveryKubernetesHasAnAutoscaler(t *testing.T) {
	for minor := oldestMinor; minor <= newestMinor; minor++ {
		if autoscalerVersions[minor] == "" {
			t.Errorf("1.%d has none", minor)
		}
	}
}
