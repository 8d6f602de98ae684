package dnskey

import (
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// AWS is an access key. Token is empty unless it is a temporary one.
type AWS struct{ ID, Secret, Token string }

var (
	assignment  = regexp.MustCompile(`([A-Za-z][\w-]*)"?[ \t]*[=:][ \t]*["']?([\w+/=.-]+)`)
	commentLine = regexp.MustCompile(`(?m)(^|\s)[#;].*`)
	punctuation = strings.NewReplacer("_", "", "-", "", " ", "")
)

// ParseAWS reads a shared credentials file, shell variables, the JSON of aws iam create-access-key, or the console's
// CSV file. The error reads on from the text's name.
func ParseAWS(text string) (AWS, error) {
	values := map[string][]string{}
	add := func(name, value string) {
		name = strings.TrimPrefix(punctuation.Replace(strings.ToLower(name)), "aws")
		if value = strings.TrimSpace(value); value != "" {
			values[name] = append(values[name], value)
		}
	}
	for _, m := range assignment.FindAllStringSubmatch(commentLine.ReplaceAllString(text, ""), -1) {
		add(m[1], m[2])
	}
	if rows, err := csv.NewReader(strings.NewReader(text)).ReadAll(); err == nil && len(rows) > 1 {
		for _, row := range rows[1:] {
			for i, value := range row {
				add(rows[0][i], value)
			}
		}
	}
	ids, secrets := values["accesskeyid"], values["secretaccesskey"]
	switch {
	case len(ids) > 1 || len(secrets) > 1:
		return AWS{}, fmt.Errorf("holds %d access keys; put the one that is meant into a file of its own", max(len(ids), len(secrets)))
	case len(ids) == 0 || len(secrets) == 0:
		return AWS{}, errors.New("holds no access key; give the lines aws_access_key_id = ID and aws_secret_access_key = SECRET")
	}
	return AWS{ID: ids[0], Secret: secrets[0], Token: strings.Join(values["sessiontoken"], "")}, nil
}
