package admission

import (
	"crypto/sha256"
	"encoding/hex"

	"keelson.dev/keelson/internal/roster"
)

// A join token's groups carry what it allows, so the controller decides a request without reading any Secret.
const (
	// JoinGroup holds every join token.
	JoinGroup = "system:bootstrappers:keelson"
	// NodeGroupPrefix begins the group of a token that is good for one name only.
	NodeGroupPrefix = JoinGroup + ":node:"
)

// RoleGroup returns the group of the tokens that give a role.
func RoleGroup(role roster.Role) string { return JoinGroup + ":role:" + string(role) }

// NodeGroup returns the group of the tokens for one name. It is a hash, because a group cannot hold a dot.
func NodeGroup(name string) string {
	sum := sha256.Sum256([]byte(name))
	return NodeGroupPrefix + hex.EncodeToString(sum[:16])
}
