import builtins

from mishaps import on_every_executor

import minispark


def test_repartition_asks_for_many_blocks_before_it_waits_for_one():
    def count_requests():
        from minispark.transport.tcp import TcpClient

        usual, waiting = TcpClient.begin, set()
        builtins.most_blocks = 0

        def begin(client, name, offset, length):
            finish = usual(client, name, offset, length)
            if offset == 0:  # Indexes come later in their files.
                waiting.add(name)
                builtins.most_blocks = max(builtins.most_blocks, len(waiting))
            return lambda: waiting.discard(name) or finish()

        TcpClient.begin = begin

    with minispark.Context("local-cluster[3,1,512]") as sc:
        on_every_executor(sc, count_requests)
        one_on_each_host = sc.range(300, numSlices=3).barrier().mapPartitions(list)
        assert one_on_each_host.repartition(1).collect() == list(range(300))
        assert max(on_every_executor(sc, lambda: builtins.most_blocks)) == 2
