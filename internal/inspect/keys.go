package inspect

import (
	"keelson.dev/keelson/internal/credentials"
	"keelson.dev/keelson/internal/keyring"
)

// KeysCommand is the checkpointer's subcommand that reads a KeysRequest and prints a KeysReply.
const KeysCommand = "keys"

// KeysVersion is that of both formats.
const KeysVersion = 1

// KeysAction is what a node is asked to do.
type KeysAction string

// The actions. Those that change the encryption key happen only once, however often they are sent.
const (
	ListCertificates  KeysAction = "list-certificates"
	RenewCertificates KeysAction = "renew-certificates"
	DescribeKey       KeysAction = "describe-key"
	AdvanceKey        KeysAction = "advance-key"
	SealKey           KeysAction = "seal-key"
	AdoptKey          KeysAction = "adopt-key"
	CountSecrets      KeysAction = "count-secrets"
)

// KeysRequest is for `bootstrap certs` and `bootstrap secrets`. No key is in it or in its reply, unless sealed to a node.
type KeysRequest struct {
	Version int        `json:"version"`
	Action  KeysAction `json:"action"`
	// Hash is that of the encryption file which the node must still have.
	Hash string `json:"hash,omitempty"`
	// Recipient is the public key to seal to, as PKIX.
	Recipient []byte `json:"recipient,omitempty"`
	Sealed    []byte `json:"sealed,omitempty"`
}

// KeysReply has the one field that its action fills, or says why the node did not act.
type KeysReply struct {
	Version int    `json:"version"`
	Error   string `json:"error,omitempty"`
	// Changed means that the error is only that the file has another hash by now.
	Changed      bool                      `json:"changed,omitempty"`
	Certificates []credentials.Certificate `json:"certificates,omitempty"`
	Server       keyring.Server            `json:"server,omitzero"`
	Sealed       []byte                    `json:"sealed,omitempty"`
	Census       keyring.Census            `json:"census,omitzero"`
}
