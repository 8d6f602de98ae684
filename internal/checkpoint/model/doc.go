// Package model has only tests. They drive an abstract node with the real rules of the packages baton and
// checkpoint, and visit every state that it can reach.
//
// Every write is a transition of its own: lock, publish, grant, ledger, record, manifest. Between any two, a
// process may be killed, the power may be cut, or the whole node may stall, up to a number of faults. Otherwise
// time passes only while nothing else can happen. A write follows its reading of the board at once.
//
// To allow more faults than the default: go test ./internal/checkpoint/model -faults=3
package model
