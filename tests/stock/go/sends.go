package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync"

	clienterrors "github.com/apache/rocketmq-client-go/v2/errors"
	"github.com/apache/rocketmq-client-go/v2/primitive"
)

var sendCases = []testCase{
	{run: syncSendKeepsEveryField},
	{run: asyncSendsAreAnsweredWithTheirOwnOffsets},
	{run: oneWaySendsArrive},
	{run: batchBecomesConsecutiveMessages},
	{run: compressedAndLargeBodiesSurvive},
	{run: firstSendCreatesTheTopic},
	{run: topicSpreadsOverTwoBrokers},
	{run: resendToIdempotentTopicGetsTheFirstResult, differs: "Apache has no idempotent sends"},
	{run: messagesAndProducerSurviveKill, crashes: true},
}

func syncSendKeepsEveryField(f *fixture) {
	f.createTopic(1)
	note := `"quoted" \ <é> 市 😀`
	sent := with(f.message("买入 100"), "note", note).WithTag("buy").WithKeys([]string{"order-1"})
	sent.Flag = 42
	result := f.send(sent)

	stored := await("the acknowledged offset", func() ([]*primitive.MessageExt, bool) {
		all := f.expectStored("买入 100")
		return all, int64(len(all)) > result.QueueOffset
	})[result.QueueOffset]
	equal(result.MsgID, stored.MsgId, "the unique key")
	equal(result.OffsetMsgID, stored.OffsetMsgId, "the offset id")
	equal("buy", stored.GetTags(), "the tag")
	equal("order-1", strings.TrimSpace(stored.GetKeys()), "the keys")
	equal(42, stored.Flag, "the flag")
	equal(note, stored.GetProperty("note"), "the user property")
	equal(brokerA.address, stored.StoreHost, "the store host")
}

func asyncSendsAreAnsweredWithTheirOwnOffsets(f *fixture) {
	f.createTopic(1)
	var bodyByOffset sync.Map
	// The client learns a route's queues before its addresses, so sends that race its first one can fail.
	bodyByOffset.Store(f.sendAsync("first").QueueOffset, "first")
	var sends sync.WaitGroup
	for _, body := range numbers(0, 100) {
		sends.Add(1)
		go func() {
			defer sends.Done()
			bodyByOffset.Store(f.sendAsync(body).QueueOffset, body)
		}()
	}
	sends.Wait()
	await("every body at its acknowledged offset", func() (int, bool) {
		matches := 0
		for _, stored := range f.read(f.queue, 101) {
			if body, _ := bodyByOffset.Load(stored.QueueOffset); body == string(stored.Body) {
				matches++
			}
		}
		return matches, matches == 101
	})
}

// sendAsync resends after the client's 3 s timeout, as its synchronous send does.
func (f *fixture) sendAsync(body string) *primitive.SendResult {
	return await("an answer to "+body, func() (*primitive.SendResult, bool) {
		type answer struct {
			result *primitive.SendResult
			err    error
		}
		answers := make(chan answer, 2)
		must(f.producer.SendAsync(background, func(_ context.Context, result *primitive.SendResult, err error) {
			answers <- answer{result, err}
		}, f.message(body)))
		got := <-answers
		check(got.err == nil || errors.Is(got.err, clienterrors.ErrRequestTimeout), "no refusal, got %v", got.err)
		return got.result, got.err == nil
	})
}

func oneWaySendsArrive(f *fixture) {
	f.createTopic(4)
	for _, body := range numbers(0, 50) {
		must(f.producer.SendOneWay(background, f.message(body)))
	}
	f.consume(everything).expect(numbers(0, 50)...)
}

func batchBecomesConsecutiveMessages(f *fixture) {
	f.createTopic(1)
	var batch []*primitive.Message
	for _, body := range numbers(0, 40) {
		batch = append(batch, f.message(body).WithTag("t"+body))
	}
	equal(40, len(strings.Split(f.send(batch...).OffsetMsgID, ",")), "the number of offset ids")
	for _, stored := range f.expectStored(numbers(0, 40)...) {
		equal("t"+string(stored.Body), stored.GetTags(), "the tag")
	}
}

func compressedAndLargeBodiesSurvive(f *fixture) {
	f.createTopic(1)
	text := bytes.Repeat([]byte("bid 101.25 ask 101.26 "), 5000)
	noise := make([]byte, 4_000_000)
	get(rand.Read(noise))
	f.sendEach(string(text), string(noise))
	stored := f.read(f.queue, 2)
	distinct := bodies(stored)
	check(distinct[0] == string(text) && distinct[1] == string(noise), "both bodies to survive")
	check(int(stored[0].StoreSize) < len(text)/10, "a compressed record")
}

func firstSendCreatesTheTopic(f *fixture) {
	f.sendEach(numbers(0, 8)...)
	brokerA.awaitRoute(f.topic)
	f.consume(everything).expect(numbers(0, 8)...)
}

func topicSpreadsOverTwoBrokers(f *fixture) {
	f.createTopic(2)
	brokerB.createTopic(f.topic, 3, "")
	f.sendEach(numbers(0, 20)...)
	box := f.consume(everything)
	box.expect(numbers(0, 20)...)
	hosts := map[string]bool{}
	for _, message := range box.messages() {
		hosts[message.StoreHost] = true
	}
	equal(map[string]bool{brokerA.address: true, brokerB.address: true}, hosts, "the store hosts")
}

func resendToIdempotentTopicGetsTheFirstResult(f *fixture) {
	brokerA.createTopic(f.topic, 1, "+idempotence.window.ms=3600000")
	order := f.message("order")
	first := f.send(order)
	equal(first.OffsetMsgID, f.send(order).OffsetMsgID, "the offset id of the resend")
	f.sendEach("after")
	equal(2, len(f.expectStored("order", "after")), "the number of stored messages")
}

func messagesAndProducerSurviveKill(f *fixture) {
	f.createTopic(1)
	f.sendEach(numbers(0, 40)...)
	crashBrokerA()
	brokerA.awaitRoute(f.topic)
	await("a send to succeed", func() (error, bool) {
		_, err := f.producer.SendSync(background, f.message("40"))
		return err, err == nil
	})
	f.expectStored(numbers(0, 41)...)
	f.consume(everything).expect(numbers(0, 41)...)
}
