// Package token is the one word that lets a machine join: a bootstrap token, the CA to trust, an expiry and a role.
package token

import (
	"errors"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	bootstraputil "k8s.io/cluster-bootstrap/token/util"

	"keelson.dev/keelson/internal/roster"
)

const (
	family = "keelson"
	// format changes only when an older reader would go wrong. Further fields may stand before the checksum.
	format = family + "1"
)

// Role is what a token makes of a machine, in the configuration's words.
type Role string

// Worker is the role of a machine that is no server. The others are the roster's.
const Worker Role = "worker"

// Roles returns every role.
func Roles() (roles []Role) {
	for _, role := range roster.Roles() {
		roles = append(roles, Role(role.Word()))
	}
	return append(roles, Worker)
}

// ParseRole accepts worker, and every spelling of a server's role.
func ParseRole(text string) (Role, bool) {
	if text == string(Worker) {
		return Worker, true
	}
	role, known := roster.ParseRole(text)
	return Role(role.Word()), known
}

// Server returns the role as the roster has it, which is empty for a worker.
func (r Role) Server() roster.Role {
	role, _ := roster.ParseRole(string(r))
	return role
}

// Token is a join token. The cluster goes by its own copy of Role and Expires, so editing them gains nothing.
type Token struct {
	ID, Secret string
	Role       Role
	Expires    time.Time
	// Cluster is the fingerprint of the cluster's CA.
	Cluster string
}

// New makes a token with a random ID and secret.
func New(cluster string, role Role, expires time.Time) (Token, error) {
	bearer, err := bootstraputil.GenerateBootstrapToken()
	id, secret, _ := strings.Cut(bearer, ".")
	// A Secret keeps whole seconds, and rounding down could make a token that has already expired.
	expires = expires.Add(time.Second - 1).Truncate(time.Second).UTC()
	return Token{ID: id, Secret: secret, Role: role, Expires: expires, Cluster: cluster}, err
}

// Bearer returns what the API server is shown.
func (t Token) Bearer() string { return t.ID + "." + t.Secret }

// String leaves the secret out, so that no log gets it by accident.
func (t Token) String() string { return t.ID }

// Text returns the token as people copy it.
func (t Token) Text() string {
	body := strings.Join([]string{format, t.Bearer(), string(t.Role), strconv.FormatInt(t.Expires.Unix(), 10), t.Cluster}, ".")
	return body + "." + checksum(body)
}

func checksum(body string) string { return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(body))) }

var (
	anyFormat   = regexp.MustCompile(`^` + family + `[0-9]+$`)
	fingerprint = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

const copyAgain = "\n  copy the whole command again, or on a master make another: bootstrap token create"

// Parse reads what Text wrote. Its errors never quote the text.
func Parse(text string) (Token, error) {
	text = strings.TrimSpace(text)
	if bootstraputil.IsValidBootstrapToken(text) {
		return Token{}, errors.New("the token is a bare bootstrap token, which does not say what CA to trust" + copyAgain)
	}
	fields := strings.Split(text, ".")
	last := len(fields) - 1
	if last < 1 || fields[last] != checksum(strings.Join(fields[:last], ".")) {
		return Token{}, errors.New("the token is mistyped or cut short: its checksum does not match" + copyAgain)
	}
	if fields[0] != format && anyFormat.MatchString(fields[0]) {
		return Token{}, fmt.Errorf("the token has the format %s, and this build reads %s\n  use a bootstrap of the cluster's own version", fields[0], format)
	}
	malformed := errors.New("the token is not a Keelson join token" + copyAgain)
	if fields[0] != format || last < 6 {
		return Token{}, malformed
	}
	seconds, err := strconv.ParseInt(fields[4], 10, 64)
	t := Token{ID: fields[1], Secret: fields[2], Role: Role(fields[3]), Expires: time.Unix(seconds, 0).UTC(), Cluster: fields[5]}
	if err != nil || !bootstraputil.IsValidBootstrapToken(t.Bearer()) || !fingerprint.MatchString(t.Cluster) {
		return Token{}, malformed
	}
	if !slices.Contains(Roles(), t.Role) {
		return Token{}, fmt.Errorf("the token gives the role %.40q, which this build does not know\n  use a bootstrap of the cluster's own version", t.Role)
	}
	return t, nil
}

// ParseID accepts a token's ID, or the whole token.
func ParseID(text string) (string, error) {
	if bootstraputil.IsValidBootstrapTokenID(text) {
		return text, nil
	}
	if t, err := Parse(text); err == nil {
		return t.ID, nil
	}
	return "", errors.New("that is neither a token nor its ID of six letters and digits\n  see the IDs: bootstrap token list")
}
