package dnskey

import (
	"strings"
	"testing"
)

// secret has the characters that begin a comment elsewhere.
const secret = "ab//cd+/efGH12345678901234567890123456789AA="

func TestTSIGAsToolsWriteIt(t *testing.T) {
	statement := "key \"Api.Key.\" {\n\talgorithm hmac-sha512;\n\tsecret \"" + secret + "\";\n};\n"
	want := TSIG{"api.key", "hmac-sha512", secret}
	for _, text := range []string{
		statement,
		strings.ReplaceAll(statement, "\n", "\r\n"),
		"# key \"old\" { secret \"AAAA\"; };\n/* key older {\n}; */\n// it's \"new\n" + statement,
		"key api.key { secret " + secret + "; algorithm HMAC-SHA512; }; // ours",
		"hmac-sha512:api.key:" + secret + "\n",
		"# hmac-sha512:api.key:" + secret + "\nkey:\n  - id: api.key\n    algorithm: hmac-sha512\n    secret: " + secret + "\n",
	} {
		if got, err := ParseTSIG(text, "", ""); got != want {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
	if got, err := ParseTSIG(secret+"\n", "api.key", ""); got != (TSIG{"api.key", "hmac-sha256", secret}) {
		t.Errorf("a bare secret: %+v, %v", got, err)
	}
	for _, c := range []struct{ text, name, algorithm, want string }{
		{secret, "", "", "api.dns.keyName"},
		{statement + statement, "", "", "2 keys"},
		{statement, "other", "", "keyName is other"},
		{statement, "", "hmac-sha1", "algorithm is hmac-sha1"},
		{strings.Replace(statement, "sha512", "md5", 1), "", "", "tsig-keygen"},
		{strings.Replace(statement, "Api", "A*i", 1), "", "", "not a key's name"},
		{secret + "!", "k", "", "no TSIG key"},
		{"\n", "k", "", "no TSIG key"},
	} {
		if _, err := ParseTSIG(c.text, c.name, c.algorithm); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAWSAsToolsWriteIt(t *testing.T) {
	profile := "[default]\naws_access_key_id = AKIDTEST\naws_secret_access_key = " + secret + "\n"
	for _, text := range []string{
		profile,
		"# aws_access_key_id = OLD\n" + profile + "region = eu-west-1 ; ours\n",
		"export AWS_ACCESS_KEY_ID='AKIDTEST'\r\nexport AWS_SECRET_ACCESS_KEY=\"" + secret + "\"\r\n",
		`{"AccessKey": {"UserName": "dns", "AccessKeyId": "AKIDTEST", "Status": "Active", "SecretAccessKey": "` + secret + `"}}`,
		"Access key ID,Secret access key\r\nAKIDTEST," + secret + "\r\n",
		"access-key-id=AKIDTEST\n\nsecret-access-key=" + secret + "\n",
	} {
		if got, err := ParseAWS(text); got != (AWS{ID: "AKIDTEST", Secret: secret}) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
	if got, _ := ParseAWS(profile + "aws_session_token = a/b=\n"); got.Token != "a/b=" {
		t.Errorf("the token is %q", got.Token)
	}
	for text, want := range map[string]string{profile + profile: "2 access keys", secret: "no access key", "aws_access_key_id =\naws_secret_access_key = " + secret: "no access key"} {
		if _, err := ParseAWS(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret[:8]) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
