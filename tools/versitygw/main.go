// Command versitygw serves a directory over S3, with the Versity gateway's own server and posix back end.
// Upstream's command also links its test suite and the other back ends, which take minutes to compile.
package main

import (
	"context"
	"flag"
	"log"
	"os"

	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/embedgw"
)

func main() {
	config := embedgw.Config{
		RootUserAccess: os.Getenv("AWS_ACCESS_KEY_ID"), RootUserSecret: os.Getenv("AWS_SECRET_ACCESS_KEY"),
		MaxConnections: 256, MaxRequests: 256, MultipartMaxParts: 10000, KeepAlive: true,
	}
	listen := flag.String("listen", "127.0.0.1:7070", "the address to serve on")
	dir := flag.String("dir", "", "the directory whose subdirectories are the buckets")
	flag.StringVar(&config.CertFile, "cert", "", "a certificate, to serve HTTPS")
	flag.StringVar(&config.KeyFile, "key", "", "its key")
	flag.Parse()
	config.Ports = []string{*listen}

	options := posix.PosixOpts{Concurrency: 256, IOBufferSize: 1 << 20}
	options.SetNewDirPerm(0o755)
	options.SetNewFilePerm(0o644)
	backend, err := posix.New(*dir, meta.XattrMeta{}, options)
	if err == nil {
		err = embedgw.RunVersityGW(context.Background(), backend, &config)
	}
	log.Fatal(err)
}
