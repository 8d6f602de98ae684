package render

import (
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"keelson.dev/keelson/internal/checkpoint"
	"keelson.dev/keelson/internal/component"
	"keelson.dev/keelson/internal/layout"
)

func temporaryAPIServer(extraArgs string) checkpoint.Checkpoint {
	pods := must(TemporaryPods(parse("components: {kube-apiserver: {extraArgs: [" + extraArgs + "]}}")))
	return pods[slices.IndexFunc(pods, func(c checkpoint.Checkpoint) bool { return c.Component == component.APIServer })]
}

func TestTheUsersAuditFlagsReplaceKeelsons(t *testing.T) {
	const policy, log = "policy-file=/etc/kubernetes/api-audit/policy.yaml", "log-path=" + layout.AuditLog + " log-maxsize=50 log-maxbackup=4"
	for given, want := range map[string]string{
		"--audit-log-maxage=7":   policy + " " + log + " log-maxage=7",
		"--audit-policy-file=/p": log + " log-maxage=30 policy-file=/p",
		"--audit-log-path=/l":    policy + " log-path=/l",
		"--audit-log-path=":      policy + " log-path=",
		"--audit-policy-file=/p, --audit-webhook-config-file=w": "policy-file=/p webhook-config-file=w",
	} {
		var got []string
		for _, arg := range must(temporaryAPIServer(given).Pod()).Spec.Containers[0].Args {
			if rest, audits := strings.CutPrefix(arg, "--audit-"); audits {
				got = append(got, rest)
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %s:\n%s\nwant:\n%s", given, strings.Join(got, " "), want)
		}
	}
}

func TestACheckpointHasTheAuditPolicyAndItRecordsOnlyTheBodiesOfRights(t *testing.T) {
	var policy struct {
		Rules []struct {
			Level     string
			Resources []struct{ Group string }
		}
	}
	if err := yaml.Unmarshal(temporaryAPIServer("").Volumes[0].Files[0].Data, &policy); err != nil || len(policy.Rules) == 0 {
		t.Fatalf("the policy has no rules: %v", err)
	}
	for i, rule := range policy.Rules {
		onlyRights := len(rule.Resources) == 1 && rule.Resources[0].Group == "rbac.authorization.k8s.io"
		if rule.Level != "None" && rule.Level != "Metadata" && !onlyRights {
			t.Errorf("rule %d records bodies: %+v", i, rule)
		}
	}
}
