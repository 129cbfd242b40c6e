import os
import signal
import socket

import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from perennial.core.errors import PerennialError
from perennial.local.redis import Redis
from perennial.local.stack import Stack
from tests.waiting import until_sync

ELSEWHERE = "127.0.0.1:1"  # An address that is handed through, and never dialled.


def write(address, value):
    producer = Producer({"bootstrap.servers": address})
    producer.produce("kept", value)
    assert producer.flush(30) == 0


def read(address, count):
    consumer = Consumer({"bootstrap.servers": address, "group.id": "reader"})
    consumer.assign([TopicPartition("kept", 0, 0)])
    values = [record.value() for record in consumer.consume(count, 30)]
    consumer.close()
    return values


def crash(server):
    os.kill(server.process.pid, signal.SIGKILL)
    until_sync(lambda: not server.alive)


def occupy(port):
    return socket.create_server(("127.0.0.1", port))


def test_data_survives_a_crash_a_restart_and_the_loss_of_the_port(tmp_path, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    home = tmp_path / "José's home, 家"
    with Stack(home) as first:
        admin = AdminClient({"bootstrap.servers": first.kafka})
        admin.create_topics([NewTopic("kept", 1)])["kept"].result()
        [described] = admin.describe_configs([ConfigResource("broker", "1")]).values()
        assert described.result()["log.flush.interval.messages"].value == "1"
        assert described.result()["auto.create.topics.enable"].value == "false"
        write(first.kafka, b"before the crash")
        redis.from_url(first.redis).set("kept", "yes")
        assert first.revive() == []

        crash(first.servers["kafka"])
        assert first.revive() == ["kafka"]
        write(first.kafka, b"after it")
        servers = list(first.servers.values())
    assert not any(server.alive for server in servers)

    with occupy(servers[0].port), Stack(home) as second:
        assert second.kafka != first.kafka
        assert read(second.kafka, 2) == [b"before the crash", b"after it"]
        assert second.redis == first.redis
        assert redis.from_url(second.redis).get("kept") == b"yes"


def test_a_server_whose_address_is_given_is_not_started(tmp_path):
    with Stack(tmp_path, kafka=ELSEWHERE) as stack:
        assert stack.kafka == ELSEWHERE
        assert list(stack.servers) == ["redis"]
        assert redis.from_url(stack.redis).config_get("maxmemory-policy") == {
            "maxmemory-policy": "noeviction"
        }


def test_a_home_holds_one_stack_at_a_time(tmp_path):
    with Stack(tmp_path, kafka=ELSEWHERE) as stack:
        with pytest.raises(PerennialError, match="already runs in"), Stack(tmp_path, kafka=ELSEWHERE):
            pass
        assert redis.from_url(stack.redis).ping()


def test_a_home_that_is_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(PerennialError, match="PERENNIAL_HOME"), Stack(tmp_path / "file"):
        pass


def test_revive_names_a_port_that_was_taken_meanwhile_and_can_be_tried_again(tmp_path):
    with Stack(tmp_path, kafka=ELSEWHERE) as stack:
        server = stack.servers["redis"]
        crash(server)
        with occupy(server.port), pytest.raises(PerennialError, match=f"took port {server.port}"):
            stack.revive()
        assert stack.revive() == ["redis"]


def test_a_crashed_redis_comes_back_empty_rather_than_stale(own_redis):
    redis.from_url(own_redis.url).set("key", "old")
    own_redis.stop()
    own_redis.start()
    assert redis.from_url(own_redis.url).getset("key", "new") == b"old"
    own_redis.kill()
    own_redis.start()
    assert redis.from_url(own_redis.url).dbsize() == 0


def test_a_server_that_cannot_start_shows_the_end_of_its_log(tmp_path):
    (tmp_path / "dump.rdb").write_text("not what Redis wrote")
    with pytest.raises(PerennialError, match=r"(?s)redis exited with status 1.*server\.log ends.*signature"):
        Redis(tmp_path).start()
