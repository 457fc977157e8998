package cluster_test

import (
	"context"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/quire/quire/cluster"
	"github.com/quire/quire/llm"
	"github.com/quire/quire/llm/server"
)

func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := serve(ctx); err != nil {
		log.Print(err)
	}
}

func serve(ctx context.Context) error {
	model, err := llm.Open(ctx, llm.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = model.Close() }()
	s, err := server.New(model, server.Options{})
	if err != nil {
		return err
	}

	key, err := cluster.ReadKey("cluster.key")
	if err != nil {
		return err
	}
	node, err := cluster.Start(cluster.Config{Key: key, Join: []string{"10.0.0.1:7400"}})
	if err != nil {
		return err
	}
	defer node.Close() // It runs before the model is closed, and hands the cache over.
	if err := node.Attach(ctx, s); err != nil {
		return err
	}

	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		return err
	}
	return s.Serve(ctx, listener)
}
