"""Made-up prose in several languages, which every quality rule should pass."""

ENGLISH = """\
The tide rises twice a day because the moon pulls harder on the near side of the earth.
The sun adds a smaller pull of its own, and the two line up at new and full moon.
Those are the spring tides, which have nothing to do with the season of that name.
A week later the pulls work against each other and the water moves much less.
The shape of a bay can turn a modest tide into one that is higher than a house.
Anyone who walks out on the sands should read the local table before setting off."""

OTHER_ENGLISH = """\
A colony of bees spends the winter in a tight ball around its queen and its honey.
The bees on the outside shiver to make heat and change places with those within.
On the first mild day of spring they fly out to look for willow and crocus.
A scout that finds good flowers returns to dance the direction on the comb.
By midsummer the hive may hold fifty thousand workers and be ready to swarm.
The keeper then adds another box so that they have room to stay at home."""

GERMAN = """\
Für ein gutes Brot braucht man nur Mehl, Wasser, Salz und vor allem sehr viel Zeit.
Der Teig wird am Abend gemischt und bleibt bis zum Morgen in einem kühlen Raum stehen.
Durch die lange Ruhe entwickelt die Hefe einen Geschmack, den kein schneller Teig hat.
Man formt den Laib mit nassen Händen, damit er nicht an den Fingern kleben bleibt.
Gebacken wird zuerst im geschlossenen Topf und danach ohne Deckel bis zur braunen Kruste."""

CHINESE = """\
做一个好面包只需要面粉、水、盐和时间，其中最重要的是时间。
晚上把面团和好，放在凉爽的房间里，让它慢慢发酵到第二天早晨。
缓慢的过程会带来快速做法永远没有的香味，口感也更有弹性。
整形的时候要把双手沾湿，这样就不会粘在手指或者桌子上了。
先盖着锅盖烤半个小时，然后打开盖子，直到表皮变成漂亮的金黄色。
出炉以后请耐心等待，完全冷却之后再切片，味道才是最好的。"""

JAPANESE = """\
おいしいパンを作るのに必要なのは、小麦粉と水と塩、そして時間だけです。
夜のうちに生地を混ぜて、涼しい部屋で翌朝までゆっくり休ませます。
長く寝かせると、急いで作ったときには出ない香りが生まれてきます。
形を整えるときは、指にくっつかないように手を少しぬらしておきましょう。
まず鍋にふたをして三十分焼き、そのあと皮に色がつくまで続けてください。"""

RUSSIAN = """\
Для хорошего хлеба нужны только мука, вода, соль и довольно много времени.
Тесто замешивают вечером и оставляют в прохладной комнате до самого утра.
За долгую ночь дрожжи создают вкус, которого никогда не бывает у быстрой выпечки.
Буханку формуют мокрыми руками, чтобы она не прилипала к пальцам и к столу.
Сначала её пекут в закрытой кастрюле, а потом снимают крышку ради румяной корки."""
