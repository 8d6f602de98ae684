package status_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/inspect"
	"keelson.dev/keelson/internal/keyring"
	"keelson.dev/keelson/internal/status"
)

func TestWarningsAboutKeys(t *testing.T) {
	m := healthy()
	m.report.Encryption = &keyring.State{Keys: []keyring.Key{{Name: "keelson-1-0a", ID: "0b"}}}
	before := len(m.judge().Warnings)
	m.report.Encryption.Keys = append(m.report.Encryption.Keys, keyring.Key{Name: "key1", ID: "0a"})
	authority := credentials.Certificate{Name: "ca.crt", Subject: "corporate", Authority: true, RenewedBy: credentials.ByNobody}
	m.report.Ending = []credentials.Certificate{authority, {Name: "apiserver.crt", RenewedBy: credentials.ByNode}}
	m.Nodes = append(m.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n2"}})
	m.Answers = map[string]status.Answer{
		"n1": {Report: m.report},
		"n2": {Report: inspect.Report{Version: inspect.FormatVersion, Node: "n2", Ending: []credentials.Certificate{authority}}},
	}
	judged, text := m.judge(), ""
	for _, warning := range judged.Warnings {
		text += warning.String() + "\n"
	}
	for _, want := range []string{`the authority "corporate"`, "bootstrap certs renew n1", "bootstrap secrets rotate-key"} {
		if strings.Count(text, want) != 1 || len(judged.Warnings) != before+3 {
			t.Errorf("want %s once in:\n%s", want, text)
		}
	}
}

func TestAWorkerThatIsLockedOutIsNotToBeRemoved(t *testing.T) {
	m := healthy()
	m.Nodes = append(m.Nodes, corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n2"}})
	m.Answers = map[string]status.Answer{"n1": {Report: m.report}, "n2": {Err: &status.Lockout{Expired: true}}}
	if judged := m.judge(); len(judged.Problems) != 1 || judged.Problems[0].Remedy != "bootstrap token create --node n2" {
		t.Errorf("got %v", judged.Problems)
	}
}
