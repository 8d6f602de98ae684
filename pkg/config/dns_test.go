package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const tsigSecret = "aHVudGVyMmh1bnRlcjI="

func withDNS(dns string) string { return "api: {endpoint: api.example.com, dns: {" + dns + "}}" }

func TestDNSDefaultsAndSpellings(t *testing.T) {
	for dns, want := range map[string]DNS{
		"provider: rfc2136": {Provider: "rfc2136", TTL: 30, CredentialsSecret: "keelson-dns"},
		"provider: rfc2136, server: '2001:DB8::53', zone: Example.COM., keyName: Key_1., algorithm: HMAC-SHA512., credentialsSecret: s, ttl: 5": {
			Provider: "rfc2136", TTL: 5, Server: "[2001:db8::53]:53", Zone: "example.com", KeyName: "key_1", Algorithm: "hmac-sha512", CredentialsSecret: "s",
		},
		"provider: route53, hostedZoneID: /hostedzone/Z1, instanceRole: yes, loadBalancer: LB.example.net.": {
			Provider: "route53", TTL: 30, HostedZoneID: "Z1", InstanceRole: true, LoadBalancer: "lb.example.net",
		},
		"provider: manual, loadBalancer: '192.0.2.1,2001:DB8::1'": {Provider: "manual", TTL: 30, LoadBalancer: "192.0.2.1, 2001:db8::1"},
	} {
		cfg := mustParse(t, Options{}, withDNS(dns))
		text, _ := cfg.Marshal()
		again, err := Parse("c.yaml", text)
		if err != nil || *cfg.API.DNS != want || *again.API.DNS != want || len(again.Warnings) > 0 {
			t.Errorf("%s: %+v, and then %+v, %v", dns, cfg.API.DNS, again, err)
		}
	}
	wantProblems(t, mustParse(t, Options{}, withDNS("provider: route53")).Warnings, "create secret generic keelson-dns")
	wantProblems(t, mustParse(t, Options{}, "api: {endpoint: 'a.example:443', dns: {provider: manual}}").Warnings, "is api.dns.loadBalancer missing?")
}

func TestDNSMistakes(t *testing.T) {
	for dns, want := range map[string]string{
		"provider: bind":                                                        "api.dns.provider",
		"provider: manual, ttl: 0":                                              "between 1 and 86400",
		"provider: manual, zone: ample.com":                                     "does not contain",
		"provider: manual, loadBalancer: api.example.com":                       "itself",
		"provider: manual, loadBalancer: 'lb.example.com:6443'":                 "no scheme or port",
		"provider: manual, loadBalancer: 'a.example, b.example'":                "one name",
		"provider: manual, loadBalancer: lb.example, zone: api.example.com":     "zone's own name",
		"provider: manual, credentialsSecret: s":                                "is for the provider rfc2136 or route53",
		"provider: rfc2136, instanceRole: true":                                 "is for the provider route53",
		"provider: rfc2136, server: 'udp://ns'":                                 "a name or an address",
		"provider: rfc2136, algorithm: hmac-md5":                                "is not known",
		"provider: route53, hostedZoneID: example.com":                          "api.dns.zone",
		"provider: route53, instanceRole: true, credentialsSecret: s":           "only one of",
		"provider: route53, endpoint: 'https://u:" + tsigSecret + "@a.example'": "no user or password",
		"provider: route53, credentials: {content: " + tsigSecret + "}":         "no access key",
		"provider: rfc2136, credentials: {content: " + tsigSecret + "}":         "api.dns.keyName",
		"provider: rfc2136, credentials: " + tsigSecret:                         "mapping",
		"provider: rfc2136, secret: " + tsigSecret:                              "unknown key",
		"provider: rfc2136, credentials: {from: absent.key}":                    "cannot be read",
		"provider: rfc2136, credentials: {}":                                    "is empty",
	} {
		problems := problemsOf(Parse("c.yaml", []byte(header+withDNS(dns))))
		if wantProblems(t, problems, want); strings.Contains(problems.Error(), tsigSecret) {
			t.Errorf("the secret is shown: %v", problems)
		}
	}
	wantProblems(t, problemsOf(Parse("c.yaml", []byte(header+"api: {endpoint: 192.0.2.1, dns: {provider: manual}}"))), "needs a DNS name")
}

func TestDNSCredentialsAreNotStored(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	// As PowerShell redirects it.
	text, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("k:" + tsigSecret + "\r\n")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg := mustParse(t, Options{}, withDNS("provider: rfc2136, credentials: {from: "+file+"}"))
	stored, _ := cfg.Stored().Marshal()
	again, err := Parse("c.yaml", stored)
	if err != nil || strings.Contains(string(stored), tsigSecret) || *cfg.API.DNS.Credentials != (Credentials{Content: "k:" + tsigSecret + "\n"}) ||
		*again.API.DNS.Credentials != (Credentials{Digest: cfg.API.DNS.Credentials.File().Sum()}) {
		t.Errorf("%+v is stored as:\n%s%v", cfg.API.DNS.Credentials, stored, err)
	}
}
