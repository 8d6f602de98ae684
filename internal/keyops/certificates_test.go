package keyops

import (
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/pkg/pki"
)

func TestInventory(t *testing.T) {
	now := time.Now()
	authority := credentials.Certificate{Name: "ca.crt", Authority: true, RenewedBy: credentials.ByNobody, NotBefore: now.Add(-9 * pki.Year), NotAfter: now.Add(pki.Year / 2)}
	var inventory Inventory
	inventory.add("n1", []credentials.Certificate{authority, {Name: "sound.crt", RenewedBy: credentials.ByNode, NotAfter: now.Add(pki.Year)}}, now)
	inventory.add("n2", []credentials.Certificate{authority, {Name: "old.crt", RenewedBy: credentials.ByNode, Problem: "it expired"}}, now)
	if len(inventory.Certificates) != 4 || len(inventory.Warnings) != 1 || len(inventory.Problems) != 1 || inventory.Problems[0].Remedy != "bootstrap certs renew n2" {
		t.Errorf("got %+v", inventory)
	}
}

func TestARenewalIsOverWhenAllIsNewAndInUse(t *testing.T) {
	leaf := func(name, serial, pending string) credentials.Certificate {
		return credentials.Certificate{Name: name, Serial: serial, Pending: pending, RenewedBy: credentials.ByNode}
	}
	external := credentials.Certificate{Name: "etcd", Serial: "0", RenewedBy: credentials.ByNobody, Problem: "it does not answer"}
	before := []credentials.Certificate{external, leaf("a", "1", ""), leaf("b", "2", "")}
	for want, now := range map[string][]credentials.Certificate{
		"":               {external, leaf("a", "3", ""), leaf("b", "4", "")},
		"a: not shown":   {leaf("a", "3", "not shown"), leaf("b", "4", "")},
		"b to be issued": {leaf("a", "3", "not shown"), leaf("b", "2", "")},
	} {
		if got, unissued := unrenewed(before, now); got != want || unissued != strings.HasSuffix(want, "issued") {
			t.Errorf("want %q, got %q and %t", want, got, unissued)
		}
	}
}
