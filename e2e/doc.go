// Package e2e holds the scenarios that run Keelson in the lab. They have the build tag lab, and need root and
// the programs in bin/. With -short, only the core of each runs.
//
//	make e2e-all RUN=TestMistakes/unknown_flag
//
// A scenario that fails leaves its hosts' logs under artifacts/, and with KEELSON_LAB_KEEP=1 its lab up.
package e2e
