;;; Counts made-up words in a hash table of strings. Input: the number of words.

(define syllables '#("ka" "Lo" "mi" "nu" "PE" "ré" "so"))

(define (word n)
  (if (< n 7)
      (vector-ref syllables n)
      (string-append (word (quotient n 7)) (word (remainder n 7)))))

(define (hash text)
  (do ((i 0 (+ i 1)) (sum 0 (modulo (+ (* 33 sum) (char->integer (string-ref text i))) 257)))
      ((= i (string-length text)) sum)))

(define table (make-vector 257 '()))

(define (count! text)
  (let ((slot (hash text)))
    (cond ((assoc text (vector-ref table slot)) => (lambda (entry) (set-cdr! entry (+ (cdr entry) 1))))
          (else (vector-set! table slot (cons (cons text 1) (vector-ref table slot)))))))

(do ((i (read) (- i 1))) ((zero? i))
  (count! (list->string (map char-downcase (string->list (word (modulo (* i i) 2003)))))))

(define (better a b)
  (if (or (> (cdr a) (cdr b)) (and (= (cdr a) (cdr b)) (string<? (car a) (car b)))) a b))

(let* ((entries (apply append (vector->list table)))
       (best (let loop ((best (car entries)) (rest (cdr entries)))
               (if (null? rest) best (loop (better best (car rest)) (cdr rest))))))
  (write (list (length entries) best (number->string (length entries) 2) (substring (car best) 1 2)))
  (newline)
  (write (list (eq? (string->symbol (word 2)) 'mi) (string->number "-12") (string-ref (word 5) 1) "a\"b"))
  (newline))
